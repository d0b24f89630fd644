"""`bitsec study`: run a study file, and write a table that says how to repeat it."""

import hashlib
import inspect
import json
import logging
import warnings
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import click
import pandas as pd

import bitsec_jax as bj
from bitsec_jax.cli import columns, output, process, specs
from bitsec_jax.display import export
from bitsec_jax.errors import InputError, listing, unknown
from bitsec_jax.reading.source import read_bytes
from bitsec_jax.reading.study_file import read_study
from bitsec_jax.reading.table import naming, read_table

_ONLY_IN_PYTHON = ("executor", "priors", "preference")
_FORMATS = (".csv", ".parquet")
_SECONDS_TO_CONNECT = 30


def run(
    path: Path, out: Path | None, checkpoint: str | None, scheduler: str | None, **overrides: Any
) -> None:
    written = read_study(path if path != Path("-") else "-")
    written |= {name: value for name, value in overrides.items() if value is not None}
    with naming(path):
        _check_keys(written)
        settings, data_file = _arguments(written, path.parent)
    if checkpoint is not None:
        settings["checkpoint"] = Path(checkpoint or path.with_suffix(".checkpoint"))
    if out is not None and out != Path("-"):
        if out.suffix.lower() not in _FORMATS:
            raise InputError(f"--out must end in .csv or .parquet, or be -, not {out}.")
        output.check_writable(out, [path, data_file, settings.get("checkpoint")])
    provenance: dict[str, Any] = {"study_file": written}
    if data_file is not None:
        provenance["data_sha256"] = hashlib.sha256(read_bytes(data_file)).hexdigest()
    try:
        with _executor(scheduler) as executor, warnings.catch_warnings():
            process.show_warnings_by(_say)
            result = bj.study(**{"progress": True, **settings}, executor=executor)
    except KeyboardInterrupt:
        if kept := settings.get("checkpoint"):
            click.echo(f"\nFinished work is in {kept}. The same command resumes it.", err=True)
        raise
    _deliver(result, {**result.record, **provenance}, out)


def _say(message: Warning | str, *source: object, **more: object) -> None:
    """Show a warning as a note, without the line of our code that gave it."""
    click.echo(f"\n{message}", err=True)


def _check_keys(written: dict[str, Any]) -> None:
    known = [name for name in inspect.signature(bj.study).parameters if name not in _ONLY_IN_PYTHON]
    for name in written:
        if name in _ONLY_IN_PYTHON:
            raise InputError(f"{name} needs Python: see bj.study. For a cluster, give --scheduler.")
        if name not in known:
            raise unknown("setting", name, known)
    for table in ("models", "params"):
        inside = written.get(table)
        if isinstance(inside, dict) and (strays := set(inside) & {"truth", "trials", "replicates"}):
            raise InputError(f"Move {listing(sorted(strays))} above the line [{table}].")
    if absent := [name for name in ("models", "truth") if name not in written]:
        raise InputError(f"It must give {listing(absent)}. `bitsec study --help` has an example.")
    for name, kind, example in (
        ("truth", str, '"normal"'),
        ("checkpoint", str, '"study.checkpoint"'),
        ("params", dict, "{sd = 1}"),
        *((flag, bool, "true") for flag in ("smooth", "errors_only", "progress")),
    ):
        if not isinstance(written.get(name, kind()), kind):
            raise InputError(f"Write {name} as in {name} = {example}, not {written[name]!r}.")


def _arguments(written: dict[str, Any], folder: Path) -> tuple[dict[str, Any], Path | None]:
    """The arguments of `study`, and the data file. Paths are relative to the study file."""
    candidates = specs.candidates(_specs(written["models"]))
    settings = {"params": {}, **written, "models": {n: it.model for n, it in candidates.items()}}
    if (truth := written["truth"]) not in candidates:
        if truth.partition(":")[0].strip() not in specs.families():
            raise unknown("truth", truth, candidates)
        (outside,) = specs.candidates([truth]).values()
        same = (it for it in candidates.values() if it.model.label == outside.model.label)
        candidates[truth] = next(same, outside)
        settings["truth"] = candidates[truth].model
    settings.setdefault("criterion", specs.usual_criterion(candidates))
    if "checkpoint" in written:
        settings["checkpoint"] = folder / written["checkpoint"]
    if "data" not in written:
        return settings, None
    options = written["data"] if isinstance(written["data"], dict) else {"file": written["data"]}
    if not isinstance(options.get("file"), str):
        raise InputError('Write data = "FILE", or data = {file = "FILE", decimal = ","}.')
    file = folder / Path(options["file"]).expanduser()
    options = {name: value for name, value in options.items() if name != "file"}
    return {**settings, "data": _data(file, options, candidates)}, file


def _specs(given: Any) -> list[str]:
    """`models` is a list of SPECs, a table of them by name, or one such as "paleo"."""
    listed = list(given.values()) if isinstance(given, dict) else given
    listed = listed if isinstance(listed, list) else [listed]
    if wrong := [spec for spec in listed if not isinstance(spec, str)]:
        raise InputError(
            f'Each of the models must be a SPEC, such as "normal:sd=1", not {wrong[0]!r}. '
            "Other settings belong above the line [models]."
        )
    return [f"{name}={spec}" for name, spec in given.items()] if isinstance(given, dict) else listed


def _data(file: Path, options: dict[str, Any], candidates: columns.Candidates) -> pd.DataFrame:
    fossil = any(it.is_fossil for it in candidates.values())
    kinds: dict[str, Any] = dict.fromkeys(["encoding", "separator", "decimal", "sheet"], str)
    kinds |= {"header": int, "last_row": int, "missing": list}
    kinds |= dict.fromkeys([*specs.FOSSIL_COLUMNS, "direction"], str) if fossil else {"text": list}
    for name, value in options.items():
        if name not in kinds:
            raise unknown("option of data", name, kinds)
        if not isinstance(value, kinds[name]):
            raise InputError(f"data.{name} must be a {kinds[name].__name__}, not {value!r}.")
    if fossil:
        return bj.read_fossils(file, **options)
    text = list(map(str, options.pop("text", [])))
    table = read_table(file, columns.used(candidates), **options)
    with naming(file):
        data, notes = columns.covariates(table, candidates, text)
    for note in (*table.notes, *notes):
        click.echo(f"{file}: {note}", err=True)
    return data


def _executor(scheduler: str | None) -> AbstractContextManager[Any]:
    if scheduler is None:
        return nullcontext()
    try:
        from dask.distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'dask[distributed]'.") from None
    # Its tracebacks on losing the scheduler would bury the message that we give.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    click.echo(f"Connecting to {scheduler}, for up to {_SECONDS_TO_CONNECT} seconds.", err=True)
    try:
        return Client(scheduler, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None


def _deliver(result: Any, record: dict[str, Any], out: Path | None) -> None:
    # In every row, so that the record survives filtering and joining, and needs no special reader.
    # Semicolons are escaped, or the CSV writer would guard them with an apostrophe.
    text = json.dumps(record, default=str).replace(";", r"\u003b")
    table = result.table().assign(record=text)
    if out == Path("-"):
        click.echo(export.write_csv(table, None), nl=False)
        return
    click.echo(result)
    if out is not None:
        if out.suffix.lower() == ".parquet":
            output.write(out, table.to_parquet)
        else:
            output.write(out, lambda draft: export.write_csv(table, draft))
        click.echo(f"Wrote {out}.", err=True)
