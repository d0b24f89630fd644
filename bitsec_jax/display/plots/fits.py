"""The data, with what each fitted model expects of them."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from bitsec_jax.display.plots import distributions, style
from bitsec_jax.display.plots.fitted import Fitted, fitted_models
from bitsec_jax.errors import InputError
from bitsec_jax.problem.data import Problem
from bitsec_jax.problem.levels import levels_of
from bitsec_jax.reading.fossils import is_series
from bitsec_jax.schemes import Scheme
from bitsec_jax.selection import predicting
from bitsec_jax.selection.results import Comparison, Fit

_MOST_POINTS = 3000
_MOST_KNOTS = 300
_MOST_GROUPS = 4
_MOST_NAMES = 40
_NOISE = 0.007  # the most Monte Carlo error in a mean, as a share of the width of its band


def fits(
    result: Fit | Comparison,
    ax: Axes,
    x: str | ArrayLike | None = None,
    models: str | Iterable[str] | None = None,
    bands: str | Iterable[str] | None = None,
    level: float = 0.95,
    centre: str | None = None,
) -> None:
    """A distribution, curves or a series, as the design and the response suggest.

    Args:
        x: a column that the models read, or a value for each observation.
        models: those to draw; by default the six that score best.
        bands: the models whose band to draw; by default the best of those drawn.
        level: the share of new data that a band holds.
        centre: draw each model's "mean", or its "median", which is the default on a log axis.
    """
    problem = result.problem
    shown, scheme = fitted_models(result, models), problem.scheme or Scheme()
    is_sample = problem.table.columns.empty and not any(
        it.ordered for it in problem.models.values()
    )
    if x is None and scheme.censored:
        distributions.survival(result, ax, models)
    elif (
        x is None and is_sample and (scheme.low or 0) > 0 and problem.y.max() > 10 * problem.y.min()
    ):
        distributions.tail(result, ax, models)
    elif x is None and (is_sample or levels_of(problem.models)):
        distributions.frequencies(result, ax, models)
    else:
        along = _abscissa(problem, x)
        is_logged = all(it.model.transformed for it in shown) and _is_vast(problem.y)
        if is_logged and along is not None:
            ax.set(yscale="log", xscale="log" if _is_vast(along) else "linear")
        centre = style.chosen(
            "centre", centre, ["mean", "median"], "median" if is_logged else "mean"
        )
        names, binary = [it.name for it in shown], np.isin(problem.y, (0, 1)).all()
        banded = style.several(bands, names, [] if binary else names[:1])
        _expectations(ax, problem, along, shown, banded, level, centre)


def _is_vast(values: np.ndarray | pd.Series) -> bool:
    """Whether they suit a logarithmic axis."""
    return values.dtype.kind in "iuf" and 0 < 30 * values.min() < values.max()


def _abscissa(problem: Problem, x: str | ArrayLike | None) -> pd.Series | None:
    """What to draw the data against; None where several covariates have an equal claim."""
    table, n = problem.table, len(problem.y)
    if isinstance(x, str):
        return table[style.chosen("column among those that the models read:", x, table, x)]
    if x is not None:
        if np.shape(x) != (n,):
            raise InputError(
                f"x must name a column, or hold a value for each of the {n} rows used."
            )
        given = pd.Series(np.asarray(x), table.index, name=getattr(x, "name", None) or "x")
        if given.hasnans or given.dtype.kind in "mM":
            raise InputError("x must hold numbers or categories, with none missing.")
        return given
    if is_series(table):
        return table["tt"]
    table = _covariates(problem) if len(_covariates(problem).columns) else table[problem.subjects]
    if table.columns.empty:
        return pd.Series(np.arange(1, n + 1), table.index, name="observation")
    measured = [name for name, column in table.items() if not _is_group(column)]
    choices = measured or list(table)
    return table[choices[0]] if len(choices) == 1 else None


def _covariates(problem: Problem) -> pd.DataFrame:
    """The table, less the species of a tree and their standard errors."""
    if not problem.subjects:
        return problem.table
    idle = {
        column for name in list(problem.models)[:1] for column in problem.bound[name].bystanders
    }
    return problem.table.drop(columns=[*idle, *problem.subjects], errors="ignore")


def _is_group(column: pd.Series) -> bool:
    return column.dtype.kind not in "iuf" or column.nunique() <= 2


def _groups(table: pd.DataFrame, x: pd.Series) -> pd.Series | None:
    """A name for each row's curve; None where the other covariates allow no few curves."""
    others = table.drop(columns=list(table) if is_series(table) else x.name, errors="ignore")
    others = others.loc[:, [not column.equals(x) for _, column in others.items()]]
    if others.columns.empty:
        return pd.Series("data", table.index)
    codes, distinct = pd.MultiIndex.from_frame(others).factorize()
    if len(distinct) > _MOST_GROUPS:
        return None
    names = [", ".join(map("{} = {}".format, others, values)) for values in distinct]
    return pd.Series(np.take(names, codes), table.index)


def _expectations(
    ax: Axes,
    problem: Problem,
    x: pd.Series | None,
    shown: list[Fitted],
    banded: list[str],
    level: float,
    centre: str,
) -> None:
    expected = [predicting.bands(it.model, it.params, level) for it in shown]
    if x is None:
        _against_fitted(ax, problem, shown, [band[centre] for band in expected], centre)
        return
    name, groups = str(x.name), _groups(_covariates(problem), x)
    categorical, source = _is_group(x), problem.source
    if is_series(problem.table) and name == "tt":
        name = "time (tt)" if x.min() else "time since the first sample (tt)"
        if source:  # the file's own times, which for ages fall from left to right
            name, is_age = str(source["time"]), source["direction"] == "age"
            x = source["oldest"] + x * (-1 if is_age else 1)
            ax.xaxis.set_inverted(is_age)
    if categorical:
        codes, levels = pd.factorize(x, sort=True)
        x = pd.Series(codes, x.index)
        named = levels if len(levels) <= _MOST_NAMES else []
        style.name_ticks(ax.xaxis, named, 90 * (len(levels) > 8))
        ax.set_xlim(-0.5, len(levels) - 0.3)
    _data(ax, problem, x, groups)
    for place, (it, band) in enumerate(zip(shown, expected, strict=True)):
        at = x.iloc[band.index].to_numpy()
        share = f"{it.name}, {100 * level:g}% band" if it.name in banded else None
        if groups is None or categorical:
            shift = categorical and 0.4 * (place + 1) / (len(shown) + 1)
            _marks(ax, it, band.assign(x=at + shift if shift else at), centre, share)
        else:
            _curves(ax, it, band.assign(x=at, by=groups.iloc[band.index].values), centre, share)
    if not problem.events.all() and problem.y.min() > 0:
        ax.set_yscale("log")  # the models' times may reach far beyond the follow-up
    style.name_axes(ax, name, problem.label, legend="above")


def _data(ax: Axes, problem: Problem, x: pd.Series, groups: pd.Series | None) -> None:
    table, rows = problem.table, predicting.thinned(len(problem.y), _MOST_POINTS)
    rows = rows[np.argsort(x.to_numpy()[rows], kind="stable")]
    at, y = x.to_numpy()[rows], problem.y[rows]
    part = f" ({len(rows):,} of {len(problem.y):,})" if len(rows) < len(problem.y) else ""
    look: style.Look = {"color": "#555555", "ms": 3.5 if len(rows) < 500 else 1.5, "zorder": 2}
    if is_series(table):
        error = np.sqrt(table["vv"] / table["nn"]).to_numpy()[rows]
        ax.errorbar(at, y, error, fmt="o-", **look, linewidth=0.7, label="mean ± standard error")
        return
    if (censored := ~problem.events[rows]).any():
        ax.plot(at[censored], y[censored], marker=6, ls="", **look, label="censored")
        rows, at, y = rows[~censored], at[~censored], y[~censored]
    joined = groups is not None and any(model.ordered for model in problem.models.values())
    names = np.full(len(rows), "data") if groups is None else groups.to_numpy()[rows]
    for index, name in enumerate(pd.unique(names)):
        look |= {"marker": style.MARKERS[index], "mfc": "white" if index % 2 else None}
        own, text = names == name, style.label(name + part)
        ax.plot(at[own], y[own], **look, linewidth=0.5 if joined else 0, label=text)


def _curves(ax: Axes, it: Fitted, band: pd.DataFrame, centre: str, share: str | None) -> None:
    for place, (_, rows) in enumerate(band.groupby("by")):
        # Neighbours are averaged, which smooths what few replicates of a long data set leave.
        knots = rows["x"].rank(method="min") * _MOST_KNOTS // len(rows)
        curve = rows.drop(columns="by").groupby(knots).mean()
        x, y, low, high = curve[["x", centre, "low", "high"]].to_numpy().T
        across = ax.xaxis.get_transform().transform(x)
        middle, *edges = map(ax.yaxis.get_transform().transform, (y, low, high))
        noise = _NOISE * (edges[1] - edges[0])
        kept = _corners(across, middle, noise)
        name = None if place else style.label(it.name)
        ax.plot(x[kept], y[kept], **style.line(it.position), lw=2, zorder=3, label=name)
        if share:
            fill: style.Look = {"color": style.colour(it.position), "alpha": 0.14, "linewidth": 0}
            name = None if place else style.label(share)
            kept = sorted({i for edge in edges for i in _corners(across, edge, 2.5 * noise)})
            ax.fill_between(x[kept], low[kept], high[kept], **fill, label=name)


def _corners(x: np.ndarray, y: np.ndarray, noise: np.ndarray) -> list[int]:
    """The points of a curve that matter (Douglas and Peucker), so that a line is drawn straight."""
    excess = np.abs(y - np.interp(x, x[[0, -1]], y[[0, -1]])) - noise
    split = int(np.argmax(excess))
    if not (0 < split < len(x) - 1 and excess[split] > 0):
        return [0, len(x) - 1]
    left, right = (_corners(x[s], y[s], noise[s]) for s in (np.s_[: split + 1], np.s_[split:]))
    return left + [split + index for index in right[1:]]


def _marks(ax: Axes, it: Fitted, band: pd.DataFrame, centre: str, share: str | None) -> None:
    """Unjoined values, where a curve through them would zigzag."""
    band = band.iloc[predicting.thinned(len(band), _MOST_POINTS)]
    look = style.dots(it.position)
    ax.plot(band["x"], band[centre], **look, ms=4, label=style.label(it.name))
    if share:
        faint: style.Look = {"color": look["color"], "alpha": 0.2, "linewidth": 1, "zorder": 1}
        ax.vlines(band["x"], band["low"], band["high"], **faint, label=style.label(share))


def _against_fitted(
    ax: Axes, problem: Problem, shown: list[Fitted], fitted: list[pd.Series], centre: str
) -> None:
    for place, (it, values) in enumerate(zip(shown, fitted, strict=True)):
        values = values.iloc[predicting.thinned(len(values), _MOST_POINTS)]
        look: style.Look = style.dots(it.position) | {"ms": 4, "zorder": 2 + len(shown) - place}
        ax.plot(values, problem.y[values.index], **look, label=style.label(it.name))
    middle = np.median(problem.y)
    ax.axline((middle, middle), slope=1, **style.GUIDE)
    name = problem.label
    style.name_axes(ax, f"fitted {centre} of {name}", f"observed {name}", legend="above")
