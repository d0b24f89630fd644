PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/bitsec select examples/nile.csv -y flow -m stasis -m random_walk \
		-m 'trend=linear:year' -m 'step=linear:I(year >= 1899)'

test: .venv/installed-for-work
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --durations 10

lint: .venv/installed-for-work
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-for-work: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test,lint]'
	touch $@ .venv/installed
