"""`bitsec select`: read the files, select, check the fit, and print."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import bitsec_jax as bj
from bitsec_jax.cli import output, specs
from bitsec_jax.cli.samples import Reader, Sample
from bitsec_jax.display import conclusions, export
from bitsec_jax.errors import InputError

_FILE_OPTIONS = ("encoding", "separator", "decimal", "missing", "sheet", "header", "last_row")


def run(files: Sequence[str], report: Path | None, form: str, **given: Any) -> None:
    candidates = specs.candidates(given["specs"])
    reader = Reader(
        candidates,
        given["response"],
        given["text"],
        given["by"],
        {role: given[role] for role in specs.FOSSIL_COLUMNS if role != "trait"},
        given["direction"],
        {name: given[name] for name in _FILE_OPTIONS},
    )
    settings = {
        "models": {name: it.model for name, it in candidates.items()},
        "criterion": given["criterion"] or specs.usual_criterion(candidates),
        "negligible": specs.negligible(given["negligible"], candidates),
        **{name: given[name] for name in ("alpha", "rule", "replicates", "risk", "smooth", "seed")},
    }
    if len(files) == 1 and reader.by is None:
        if report is not None:
            output.check_writable(report, files)
        _select_one(reader.one(files[0]), settings, given["diagnose"], form, report)
    elif report is not None:
        raise InputError("--report describes one series. Give one file, and no --by.")
    else:
        _select_many(reader.many(files), settings, given["diagnose"], form)


def _select_one(
    sample: Sample, settings: dict[str, Any], diagnose: bool, form: str, report: Path | None
) -> None:
    result = bj.select(sample.response, data=sample.data, **settings)
    if form == "text":
        click.echo(result)
    else:
        for note in result.notes:
            click.echo(f"Note: {note}", err=True)
    diagnosis = _diagnosis(result) if diagnose else None
    if diagnosis is not None:
        said = conclusions.diagnosis(diagnosis, result.alpha, f"The best model, {result.best},")
        click.echo("\n" + click.wrap_text(" ".join(said), 100), err=form != "text")
    if form == "json":
        _print_json(_as_dict(result, diagnosis))
    elif form == "csv":
        click.echo(result.to_csv(), nl=False)
    if report is not None:
        from bitsec_jax.display.report import write_report

        output.write(report, lambda draft: write_report(result, diagnosis, draft))
        click.echo(f"Wrote {report}.", err=True)


def _diagnosis(result: Any) -> Any:
    """Check the best model on the rows that the selection kept."""
    problem = result.problem
    try:
        return bj.diagnose(
            problem.y,
            problem.models[result.best],
            data=problem.table,
            replicates=max(min(result.replicates, 1999), math.ceil(10 / result.alpha)),
            seed=result.seed,
        )
    except InputError as error:
        click.echo(f"Note: the fit of {result.best} was not checked. {error}", err=True)
        return None


def _as_dict(result: Any, diagnosis: Any) -> dict[str, Any]:
    found = export.as_dict(result)
    if diagnosis is not None:
        p_values = diagnosis.table()["p_value"].dropna().to_dict()
        found["diagnostics"] = {"p_values": p_values, "rejected": diagnosis.rejected(result.alpha)}
    return found


def _print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def _select_many(samples, settings, diagnose, form):
    raise NotImplementedError
