"""The user's response and covariates, checked once and tied to the models."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from bitsec_jax.bound import Bound
from bitsec_jax.columns import covariate, refuse_infinite, whole_within_rounding
from bitsec_jax.distributions.record import tail_hint
from bitsec_jax.distributions.recorded import FOLLOW_UP
from bitsec_jax.engine.candidates import MOST_REMEMBERED
from bitsec_jax.engine.precision import in_float64
from bitsec_jax.errors import InputError, blaming, listing, rows_named
from bitsec_jax.family import MOST_MODELS, Candidate, Family, whole_of
from bitsec_jax.numerics.arrays import DataSet
from bitsec_jax.numerics.censoring import Censored, Recording
from bitsec_jax.problem import levels, recording
from bitsec_jax.problem.options import Frame, Values
from bitsec_jax.problem.own_models import as_family
from bitsec_jax.problem.response import read_response, refuse_as_predictor
from bitsec_jax.problem.tables import Covariates, column_of
from bitsec_jax.problem.unchanged import Code, code_of, refuse_changes
from bitsec_jax.schemes import Scheme, scheme_of
from bitsec_jax.storage.records import saved

# Counts computed from shares, even in single precision, come this close to whole numbers.
_NEARLY_WHOLE = 2e-7


@saved
@dataclass(frozen=True)
class Problem:
    """One data set and its candidates, as the user gave them (`models`) and bound to it."""

    y: np.ndarray
    response: str
    table: pd.DataFrame
    models: dict[str, Candidate]
    notes: tuple[str, ...]
    code: Code | None = None  # of the user's own models, as they were fitted
    scheme: Scheme | None = None  # if y is censored or truncated
    labels: Mapping[str, Mapping[str, tuple[str, ...]]] | None = None  # each model's `Bound.labels`

    discrete: bool = False
    # For a fossil series: its file, trait and time columns, direction, and oldest time.
    source: dict[str, str | float] | None = None

    @property
    def label(self) -> str:
        """The response's name in a figure."""
        return str(self.source["trait"]) if self.source else self.response

    @property
    def events(self) -> np.ndarray:
        """Which rows were observed, and not censored."""
        event = self.scheme and self.scheme.event
        return np.ones(len(self.y), bool) if event is None else np.asarray(event)

    @property
    def observed(self) -> np.ndarray:
        """Their values, which replicates are rounded to be like."""
        return self.y[self.events] if self.scheme else self.y

    @property
    def data_set(self) -> DataSet:
        """The response as the bound models take it."""
        censored = next(iter(self.bound.values())).recording.censored
        return Censored(self.y, self.events.astype(float)) if censored else self.y  # type: ignore[arg-type]

    @cached_property
    def bound(self) -> Mapping[str, Bound]:
        return _OnDemand(self) if whole_of(self.models) and not self.code else self.bind_again()

    def columns_of(self, name: str) -> list[str]:
        return list(self._families[name].columns(self.table))

    @cached_property
    def _families(self) -> dict[str, Family]:
        return as_families(self.models, self.table)

    def of(self, name: str) -> "Problem":
        """The same data with one of the models, and the columns that it reads."""
        table = self.table[self.columns_of(name)]
        notes = tuple(_notes_on({name: self.bound[name]}))
        return replace(self, table=table, models={name: self.models[name]}, notes=notes, code=None)

    @property
    def subjects(self) -> list[str]:
        """The columns that only say what each row is."""
        return [
            it for it in {getattr(model, "subjects", None) for model in self.models.values()} if it
        ]

    def check_unchanged(self) -> None:
        """Refuse to go on if a model of the user's has changed since it was fitted."""
        if self.code:
            self.bind_again()

    @in_float64
    def bind_again(self) -> dict[str, Bound]:
        traced = as_families(self.models, self.table)
        # A release that mistook a column for a function fitted without it, and did not save it.
        used = columns_used(traced.values(), self.table.columns, None)
        if lost := [repr(name) for name in used if name not in self.table]:
            raise InputError(
                f"This result was computed without the column {listing(lost)}, which its formulas "
                "name. Run the analysis again from the data."
            )
        bound = bind_all(traced, self.table, self.scheme)
        refuse_changes(self.code, code_of(bound))
        return bound


class _OnDemand(Mapping[str, Bound]):
    """Subsets, each bound when it is first asked for, since there may be thousands."""

    def __init__(self, problem: Problem) -> None:
        self._models = problem.models
        self._bound = lru_cache(MOST_MODELS)(
            lambda name: replace(problem, models={name: problem.models[name]}).bind_again()[name]
        )

    def __getitem__(self, name: str) -> Bound:
        return self._bound(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)


def checked_models(models: object, least: int = 2, subsets: bool = False) -> dict[str, Candidate]:
    """Check that `models` maps names to models. If the caller sweeps `subsets`, it limits them."""
    if not isinstance(models, Mapping):
        raise InputError("models must map names to models, as in {'line': models.linear('x')}.")
    if len(models) < least:
        raise InputError(
            f"Give at least two models to choose between, not {len(models)}. For one, use fit."
        )
    if len(models) > MOST_MODELS and not (subsets and whole_of(models)):
        raise InputError(f"{len(models)} models are more than the limit of {MOST_MODELS}.")
    for name, model in models.items():
        if not isinstance(name, str):
            raise InputError(f"A model's name must be text, not {name!r}.")
        if not isinstance(model, Candidate):
            hint = f" Call it: {model.__name__}()." if hasattr(model, "__code__") else ""
            raise InputError(f"{name!r} is a {type(model).__name__}, not a model.{hint}")
    return dict(models)


def prepare(y: Values, models: dict[str, Candidate], data: Frame) -> Problem:
    """Check the data, drop incomplete rows for all models alike, and bind the models."""
    scheme, source = (
        scheme_of(y),
        data.attrs.get("source") if isinstance(data, pd.DataFrame) else None,
    )
    if scheme.y is None:
        raise InputError("Give the response: its values, or the name of its column.")
    recording.check_row_labels(scheme, data)
    y, data, models = levels.coded(scheme.y, data, models)
    response, table, column = read_response(y, data, built_in(models))
    marks, traced = recording.marks_of(scheme, table), as_families(models, table)
    table = covariates(traced, _without_marks(table, scheme, traced, column), column)
    if discrete := any(model.discrete for model in traced.values()):
        response = whole_within_rounding(response, _NEARLY_WHOLE, absolute=1e-9)
    kept, notes = _complete_rows(response, table, marks, traced)
    if scheme.truncated:
        inside, dropped = recording.within_limits(scheme, response.where(kept))
        kept, notes = kept & inside, notes + dropped
    if not kept.all():
        response, table, marks = response[kept], table[kept], marks[kept]
    response, leveled, unused = levels.without_unused(response, models)
    traced |= built_in({name: it for name, it in leveled.items() if it is not models[name]})
    values = np.array(response)
    if len(values) > 1 and np.ptp(values) == 0:
        raise InputError(
            f"{response.name} is constant (every value is {values[0]:g}): with no variation there "
            "is nothing to tell the models apart."
        )
    recorded = None
    if len(values) and (scheme.censored or scheme.truncated):
        recorded = recording.checked(scheme, response, marks, discrete)
        notes += [] if discrete else recording.on_limit_notes(scheme, values)
    bound = bind_all(traced, table, recorded)
    check_comparable(bound)
    for name, model in bound.items():
        _check_support(name, model, response)
    said = (*notes, *unused, *_notes_on(bound))
    labels = {name: model.labels for name, model in bound.items() if model.labels} or None
    problem = Problem(
        values,
        str(response.name),
        table,
        leveled,
        said,
        code_of(bound),
        recorded,
        labels,
        discrete,
        _if_unchanged(source, values, table),
    )
    vars(problem).update(bound=bound, _families=traced)  # so that nothing is traced again
    return problem


def _if_unchanged(
    source: object, y: np.ndarray, table: pd.DataFrame
) -> dict[str, str | float] | None:
    """Where a series came from. A frame keeps that through any arithmetic, which would belie it."""
    if not (isinstance(source, dict) and "tt" in table):
        return None
    is_same = set(zip(y, table["tt"], strict=True)) <= set(source.get("samples", ()))
    return {name: it for name, it in source.items() if name != "samples"} if is_same else None


def _without_marks(
    table: pd.DataFrame, scheme: Scheme, models: dict[str, Family], response: str | None
) -> pd.DataFrame:
    """The table less the scheme's columns, which a formula's `.` must not take in."""
    if not scheme.censored:
        return table
    named, own = (
        columns_used(models.values(), (), None),
        recording.scheme_columns(scheme, table.columns),
    )
    rest = table.drop(
        columns=[name for name in own if name not in named and name != response], errors="ignore"
    )
    used = columns_used(models.values(), rest.columns, response)
    if outcomes := [name for name in own if name in used and name not in (scheme.at, response)]:
        raise InputError(
            f"{outcomes[0]!r} says which rows are censored, so it is part of the response and "
            "cannot be a predictor. Remove it from the models."
        )
    return rest


def built_in(models: Mapping[str, Candidate]) -> dict[str, Family]:
    return {name: model for name, model in models.items() if isinstance(model, Family)}


def _notes_on(models: dict[str, Bound]) -> list[str]:
    """Each note once, after the names of the models that share it."""
    names: dict[str, list[str]] = {}
    for name, model in models.items():
        for note in model.notes:
            names.setdefault(note, []).append(name)
    return [f"{listing(those)}: {note}" for note, those in names.items()]


def as_families(models: dict[str, Candidate], table: pd.DataFrame) -> dict[str, Family]:
    """The models, with the columns that users' own ones read made known."""
    return {name: as_family(name, model, table) for name, model in models.items()}


def covariates(
    models: dict[str, Family], table: pd.DataFrame, response: str | None = None
) -> pd.DataFrame:
    """The columns that the models read, as floats, integers, booleans or categories."""
    for name, model in models.items():
        read = list(model.columns(table.columns, response))
        refuse_as_predictor(name, model, read, response)
        if read and table.columns.empty:
            raise InputError(f"{name!r} needs the column {read[0]!r}: give a table as data.")
    columns = {
        name: covariate(column_of(table, name), as_labels)
        for name, as_labels in columns_used(models.values(), table.columns, response).items()
    }
    return pd.DataFrame(columns) if columns else table.iloc[:, :0]


def columns_used(
    models: Iterable[Family], names: Collection[str], response: str | None
) -> dict[str, bool]:
    """Each column that the models read, and whether all of them use it only as labels."""
    used: dict[str, bool] = {}
    for model in models:
        for name, as_labels in model.columns(names, response).items():
            used[name] = used.get(name, True) and as_labels
    return used


def bind_for_study(
    models: dict[str, Candidate], table: pd.DataFrame, scheme: Scheme | None = None
) -> dict[str, Bound]:
    """Bind models to covariates alone. Dropping a row would change n, so a gap is an error."""
    families = as_families(models, table)
    levels.refuse_mixed(models)
    if scheme:
        response = scheme.y if isinstance(scheme.y, str) else None
        rest = _without_marks(table, scheme, families, response).drop(
            columns=response or [], errors="ignore"
        )
        table, scheme = rest, recording.for_study(scheme, table)
    table = covariates(families, table)
    for name, column in table.items():
        refuse_infinite(column)
        if column.hasnans:
            raise InputError(f"{name} is missing in row {column.isna().idxmax()}. Remove that row.")
    return bind_all(families, table, scheme)


def _complete_rows(
    response: pd.Series, table: pd.DataFrame, marks: pd.DataFrame, models: dict[str, Family]
) -> tuple[np.ndarray, list[str]]:
    missing = np.zeros(len(response), bool)
    gaps = []
    marked = [
        column.clip(upper=np.finfo(float).max) for _, column in marks.items()
    ]  # at may be endless
    for column in [response, *(column for _, column in table.items()), *marked]:
        if column.dtype.kind == "f" and np.isfinite(column.to_numpy()).all():
            continue
        refuse_infinite(column)
        if column.hasnans:
            missing |= column.isna().to_numpy()
            gaps.append(column.name)
    if not missing.any():
        return ~missing, []
    rows = rows_named(response.index[missing])
    where = listing(dict.fromkeys(gaps))
    if ordered := [
        name for name, model in models.items() if model.ordered and not model.bridges_gaps
    ]:
        raise InputError(
            f"A value of {where} is missing in {rows}, and {ordered[0]!r} depends on the order of "
            "the rows, so none can be dropped. Fill the gap, or use an unbroken stretch. With ar "
            "or ma, time= allows gaps."
        )
    return ~missing, [f"Dropped {rows} for all models: a value of {where} is missing."]


def bind_all(
    models: dict[str, Family], table: pd.DataFrame, scheme: Scheme | None = None
) -> dict[str, Bound]:
    """Bind each model to the table, and refuse a set that cannot be compared on it."""
    if len(table) == 0:
        raise InputError("There are too few observations: no complete row is left.")
    bound, covariates = {}, Covariates(table)
    binder = _bind if len(table) > MOST_REMEMBERED else _remembered
    recorded, follow_up = recording.recording_of(scheme)
    for name, model in models.items():
        with blaming(name):
            found = binder(model, covariates, recorded)
        bound[name] = (
            found.with_arrays(known=found.design["known"] | {FOLLOW_UP: follow_up})
            if follow_up
            else found
        )
    if large := [f"{name!r} (k = {m.k:.0f})" for name, m in bound.items() if m.k > len(table)]:
        raise InputError(
            f"There are too few observations: {len(table)}, fewer than the parameters of "
            f"{listing(large)}. Add data or leave those models out."
        )
    return bound


def _bind(model: Family, covariates: Covariates, recorded: Recording) -> Bound:
    return model.bound(covariates.without_unused_levels, recorded)


# Factoring a design can take longer than its bootstrap, and users try many responses on one.
_remembered = lru_cache(maxsize=32)(_bind)


def check_comparable(models: Mapping[str, Bound]) -> None:
    counts = [repr(name) for name, model in models.items() if model.discrete]
    if 0 < len(counts) < len(models):
        densities = [repr(name) for name, model in models.items() if not model.discrete]
        raise InputError(
            f"The likelihoods are not comparable: probabilities of counts for {listing(counts)}, "
            f"but densities for {listing(densities)}. Compare only discrete models, or only "
            "continuous ones."
        )


def _check_support(name: str, model: Bound, response: pd.Series) -> None:
    y = response.to_numpy()
    fractional = model.discrete & (y != np.round(y))
    if (wrong := model.outside(y) | fractional).any():
        low, high = model.support
        above, below = ("at least", "at most") if model.discrete else ("above", "below")
        ends = [f"{word} {end:g}" for word, end in ((above, low), (below, high)) if end is not None]
        needs = " ".join(["whole numbers" if model.discrete else "values", listing(ends)]).strip()
        raise InputError(
            f"{name!r} supports only {needs}, but {response.name} is {y[wrong][0]:.12g} in "
            f"row {response.index[wrong][0]}. Leave that model out, or correct the value."
            + (tail_hint(float(low)) if low is not None and y[wrong][0] <= low else "")
        )
