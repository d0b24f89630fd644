PYTHON ?= python3
BIN = .venv/bin
PYTEST = $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --durations 10
RECENT = -c 'import sys; sys.exit(sys.version_info < (3, 13))'

.PHONY: demo test test-all lint

demo: .venv/installed
	$(BIN)/bitsec select examples/nile.csv -y flow -m stasis -m random_walk \
		-m 'trend=linear:year' -m step=steps:year

# Compiling is most of the tests' time, and these flags save a quarter of it.
test: export XLA_FLAGS += --xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1
test: .venv/installed-for-work
	$(PYTEST)

test-all: .venv/installed-for-work
	$(PYTEST) --slow

lint: .venv/installed-for-work
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# An environment whose Python is too old, or gone, is made again.
ifneq ($(shell $(BIN)/python $(RECENT) 2>/dev/null && test -e $(BIN)/pip && echo usable),usable)
.PHONY: .venv/pyvenv.cfg
endif

.venv/pyvenv.cfg:
	@$(PYTHON) $(RECENT) || { \
		echo "bitsec-jax needs Python 3.13 or later, but $(PYTHON) says: $$($(PYTHON) --version 2>&1)"; \
		echo "Name a newer one, as in: make $(MAKECMDGOALS) PYTHON=python3.14"; exit 1; } >&2
	$(PYTHON) -m venv --clear .venv

.venv/installed: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-for-work: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[test,lint]'
	touch $@ .venv/installed
