"""Plots draw the right numbers, on the axes that they are given, and change nothing else."""

from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats

import bitsec_jax as bj
from bitsec_jax import models
from bitsec_jax.display.plots import kinds
from bitsec_jax.display.plots.studies import wilson
from bitsec_jax.selection import predicting
from tests.results import KINDS, N1, N2, NAMES, ODD, SIZE, Y, result
from tests.sets import NORMALS, THESIS_TRUTH, WALKS, rayleigh, rayleigh_fit

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

X = np.linspace(1, 5, 50)
DATA = pd.DataFrame({"x": X, "z": np.cos(7 * X), "g": ["a", "$b_$"] * 25, "y": 2 * X + Y})


def drawn(found, kind=None, **options):
    """Laying the figure out fails if a name is read as mathematics."""
    ax = Figure().subplots()
    assert found.plot(kind, ax=ax, **options) is ax
    ax.figure.draw_without_rendering()
    return ax


def curve(ax, label):
    (line,) = (line for line in ax.lines if line.get_label() == label)
    return line.get_xydata().T


@pytest.mark.parametrize("name", KINDS)
def test_every_plot_draws_and_leaves_matplotlib_alone(name):
    before = dict(matplotlib.rcParams), pyplot.get_fignums()
    for kind in kinds(result(name)):
        ax = drawn(result(name), kind)
        assert ax.has_data()
        assert ax.get_xlabel()
    assert (dict(matplotlib.rcParams), pyplot.get_fignums()) == before


def test_a_plot_makes_its_own_figure():
    ax = result("selection").plot("fits")
    assert ax.figure is pyplot.gcf()
    assert set(NAMES) < {text.get_text().strip() for text in ax.get_legend().get_texts()}
    assert ax.get_xlabel() == ODD
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("selection", {"kind": "rival"}, "Did you mean 'rivals'"),
        ("selection", {"model": N1}, "Did you mean 'models'"),
        ("selection", {"models": "absent"}, "Unknown model"),
        ("selection", {"ax": [1, 2]}, "one matplotlib Axes"),
        ("selection", {"kind": "fits", "x": [1, 2]}, "each of the 50 rows"),
        ("selection", {"kind": "fits", "x": X, "level": 95}, "between 0 and 1"),
        ("study", {"x": "alfa"}, "Did you mean 'alpha'"),
        ("study", {"where": {"n": 7}}, "Unknown n 7"),
        ("regions", {"x": "men"}, "Did you mean 'mean'"),
    ],
)
def test_bad_options_leave_no_empty_figure(name, options, message):
    before = pyplot.get_fignums()
    with pytest.raises(bj.InputError, match=message):
        result(name).plot(**options)
    assert pyplot.get_fignums() == before


@pytest.mark.parametrize("rule", ["strict", "thesis"])
def test_a_rival_is_drawn_with_its_threshold_and_a_tail_of_alpha(rule):
    found = bj.select(Y, NORMALS, rule=rule, alpha=0.1, replicates=999)
    name, rival = next(iter(found.rivals.items()))
    ax = drawn(found, models=name)
    assert curve(ax, "threshold")[0, 0] == rival.threshold
    assert curve(ax, "observed")[0, 0] == rival.observed
    whole, tail = (step.values @ np.diff(step.edges) for step in (p.get_data() for p in ax.patches))
    assert 0.03 < tail / whole < 0.13


def test_an_observed_value_far_out_is_written_at_the_edge():
    found = bj.select(Y + 9, NORMALS, replicates=99)
    ax, observed = drawn(found, models="N0"), found.rivals["N0"].observed
    assert ax.get_xlim()[1] < observed / 10
    assert f"observed: {observed:,.1f}" in [text.get_text() for text in ax.texts]


def test_ties_and_failed_replicates_can_be_drawn():
    tied = bj.select(Y, {"a": NORMALS["N2"], "b": NORMALS["N2"]}, replicates=99)
    lost = replace(tied.rivals["b"], differences=np.full(99, np.nan), threshold=np.inf)
    for found in (tied, replace(tied, rivals={"b": lost})):
        for kind in ("rivals", "conditional"):
            assert np.isfinite(drawn(found, kind).get_xlim()).all()


def test_bands_match_the_normal_quantiles():
    fit = bj.fit("y", models.linear("x"), data=DATA)
    band, sd = predicting.bands(fit.problem.bound["linear"], fit.params, 0.9), fit.params["sd"]
    line = np.polyval(np.polyfit(X, DATA["y"], 1), X)
    # 60,000 data sets give a 5% quantile a standard error of 0.009 sd.
    for column, z in (("mean", 0), ("median", 0), ("low", -1.6449), ("high", 1.6449)):
        np.testing.assert_allclose(band[column], line + z * sd, atol=0.04 * sd)
    x, y = curve(drawn(fit), "linear")
    assert len(x) == 2
    np.testing.assert_allclose(y, line[[0, -1]], atol=0.02 * sd)


def test_the_band_of_a_walk_fans_out():
    fit = bj.fit(np.cumsum(Y), models.random_walk(start=0))
    band = predicting.bands(fit.problem.bound["random_walk"], fit.params)
    expected = 1.96 * fit.params["sd"] * np.sqrt(np.arange(1, 51))
    np.testing.assert_allclose(band["high"], expected, rtol=0.025)


def test_densities_of_a_users_model_and_of_counts():
    fit = bj.fit(np.random.default_rng(0).rayleigh(2, 50), rayleigh(fit=rayleigh_fit))
    x, height = curve(drawn(fit), "model")
    np.testing.assert_allclose(height, stats.rayleigh.pdf(x, 0, fit.params["scale"]), atol=0.007)
    fit = bj.fit(np.random.default_rng(0).poisson(3, 50), models.poisson())
    x, height = curve(drawn(fit), "poisson")
    np.testing.assert_allclose(height, stats.poisson.pmf(x, fit.params["rate"]), atol=0.002)


@pytest.mark.parametrize(
    ("formula", "x", "against"),
    [
        ("x + g", None, "x"),
        ("g", None, "g"),
        ("x + z", None, "fitted mean of y"),
        ("x + z", "z", "z"),
        ("x", DATA["x"].rename("year"), "year"),
    ],
)
def test_the_design_chooses_the_picture(formula, x, against):
    found = bj.compare("y", {"a": models.linear("1"), "b": models.linear(formula)}, data=DATA)
    assert drawn(found, x=x).get_xlabel() == against


def test_series_are_drawn_in_time_and_fossils_with_error_bars():
    assert drawn(bj.compare(np.cumsum(Y), WALKS)).get_xlabel() == "observation"
    series = pd.read_csv(Path(__file__).parents[1] / "examples" / "fossil_series.csv")
    ax = drawn(bj.fit("mm", models.paleo.urw(), data=series[::-1]))
    bars = np.array(ax.containers[0].lines[2][0].get_segments())
    np.testing.assert_allclose(bars[:, 0, 0], series["tt"])
    np.testing.assert_allclose(bars[:, 1, 1], series["mm"] + np.sqrt(series["vv"] / series["nn"]))


def test_a_study_draws_its_table():
    rows = result("study").table().query("rule == 'strict' and alpha == 0.1")
    ax = drawn(result("study"), "sensitivity", x="n", where={"rule": "strict"})
    np.testing.assert_array_equal(curve(ax, "alpha = 0.1").T, rows[["n", "sensitivity"]])
    assert drawn(result("study"), "error", x="rule").get_xticklabels()[1].get_text() == "best"
    one_row = bj.study(NORMALS, **THESIS_TRUTH, n=50, errors_only=True, **SIZE)
    assert drawn(one_row).get_ylabel() == "error"


@pytest.mark.parametrize("hits", [0, 3, 40])
def test_intervals_match_scipy(hits):
    expected = stats.binomtest(hits, 40).proportion_ci(method="wilson")
    np.testing.assert_allclose(wilson(hits / 40, 40), expected, atol=1e-5)


def test_the_confusion_matrix_and_the_error_map():
    found = result("confusion")
    shown = drawn(found, where={"n": 50}).images[0].get_array()
    np.testing.assert_array_equal(shown, found.matrix(n=50))
    rows = result("audit").table().query("truth == @N2")
    points = drawn(result("audit"), truth=N2).collections[0]
    np.testing.assert_array_equal(points.get_offsets(), rows[["true_mean", "true_sd"]])
    np.testing.assert_array_equal(points.get_array(), rows["error"])
    assert drawn(result("audit"), truth=N1).get_ylabel() == "error"


def test_a_diagnosis_shows_its_worst_check_first():
    ax = drawn(result("diagnosis"))
    assert ax.get_title("left").startswith("Distribution")


def test_regions_reproduce_the_thesis():
    found = bj.regions(NORMALS, **THESIS_TRUTH, n=50, trials=3000, replicates=999)
    # Tables 3 and 4, recomputed with the maximum-likelihood sd.
    before = [[0.077, 1.062], [0.327, 1.045], [0.244, 1.223]]
    after = [[0.123, 1.100], [0.271, 1.081], [0.231, 1.179]]
    for trials, expected in ((found.estimates, before), (found.corrected, after)):
        groups = trials.groupby("best", observed=True)
        assert (abs(groups.mean() - np.array(expected)) < 4 * groups.sem() + 0.002).all(axis=None)
    # AIC prefers N0 to N1 exactly where n mean^2 < 2.
    assert (50 * found.estimates.xs("N0", level="best")["mean"] ** 2 < 2).all()
    picks = bj.study(NORMALS, **THESIS_TRUTH, n=50, trials=3000, rule="best").table()
    np.testing.assert_allclose(found.table()["share"], picks.filter(like="decided_").iloc[0])


def test_regions_of_one_parameter_and_of_none():
    found = bj.regions(NORMALS, truth="N1", params={"mean": 0.2}, n=50, **SIZE)
    assert drawn(found).get_ylabel() == "data sets"
    with pytest.raises(bj.InputError, match="estimates nothing"):
        bj.regions(NORMALS, truth="N0", params={}, n=50)
    with pytest.raises(bj.InputError, match="not lists"):
        bj.regions(NORMALS, truth="N1", params={"mean": [0, 1]}, n=50)
