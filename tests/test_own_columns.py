"""A user's function gets numbers as floats, and integers only where it needs them."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.stats import binom, norm
from scipy import stats

import bitsec_jax as bj
from bitsec_jax import models

Y = np.array([2.9, 2.1, 3.4, 3.9, 6.1, 8.2, 12.5, 15.9, 21.3, 25.2, 32.8, 38.1])
BIG, GROUP = 10**8 + 10**7 * np.arange(12), np.arange(12) % 3
TABLE = pd.DataFrame(
    {"y": Y, "i": BIG, "g": GROUP, "text": np.array(list("abc"))[GROUP], "even": GROUP % 2 == 0}
)
LEVELS = np.array([4.0, 9.0, 20.0])


def around(mean):
    """A model with nothing to estimate, so that its log-likelihood shows the mean."""
    return bj.Model(
        lambda key, p, d: mean(d) + 10 * jax.random.normal(key, (d.n,)),
        lambda p, y, d: norm.logpdf(y, mean(d), 10),
    )


def level(index):
    return jnp.asarray(LEVELS)[index]


MEANS = {
    "cube": (lambda d: d["i"] ** 3 / 1e24, (BIG / 1e8) ** 3),
    "product": (lambda d: d["i"] * d["i"] * d["i"] / 1e24, (BIG / 1e8) ** 3),
    "negative power": (lambda d: 1e9 * d["i"] ** -1, 1e9 / BIG),
    "exponent": (lambda d: 10 ** (20 * d["g"]) / 1e39, 10.0 ** (20 * GROUP) / 1e39),
    "full_like": (lambda d: jnp.full_like(d["g"], 7.5), 7.5),
    "text as an index": (lambda d: level(d["text"]), LEVELS[GROUP]),
    "integer as an index": (lambda d: level(d["g"]), LEVELS[GROUP]),
    "boolean as an index": (lambda d: level(d["even"]), LEVELS[1 - GROUP % 2]),
    "one hot": (lambda d: jax.nn.one_hot(d["g"], 3) @ LEVELS, LEVELS[GROUP]),
    "segments": (lambda d: jax.ops.segment_sum(jnp.ones(12), d["g"], 3)[0], 4),
    "index and square": (lambda d: level(d["g"]) + d["g"] ** 2, LEVELS[GROUP] + GROUP**2),
    "index read before a cube": (
        lambda d: (lambda g, i: level(g) + i**3 / 1e24)(d["g"], d["i"]),
        LEVELS[GROUP] + (BIG / 1e8) ** 3,
    ),
}


@pytest.mark.filterwarnings("ignore:jax.nn.one_hot input should be integer")
@pytest.mark.parametrize(("mean", "expected"), MEANS.values(), ids=MEANS)
def test_a_column_gives_what_floats_would(mean, expected):
    fit = bj.fit("y", around(mean), data=TABLE)
    assert fit.loglik == pytest.approx(stats.norm.logpdf(Y, expected, 10).sum())


def test_a_curve_gets_floats_too():
    curve = models.nonlinear(lambda p, d: p["a"] * d["i"] ** 3 / 1e24, {"a": 1})
    x = (BIG / 1e8) ** 3
    assert bj.fit("y", curve, data=TABLE).params["a"] == pytest.approx(x @ Y / (x @ x))


def test_an_index_with_a_missing_value_is_still_an_index():
    gap = TABLE.assign(g=np.where(np.arange(12) == 0, np.nan, GROUP))
    fit = bj.fit("y", around(lambda d: level(d["g"])), data=gap)
    assert fit.loglik == pytest.approx(stats.norm.logpdf(Y, LEVELS[GROUP], 10)[1:].sum())


def test_an_index_that_would_also_overflow_is_refused_with_a_cure_that_works():
    with pytest.raises(bj.InputError, match=r"overflow.*design\['i'\].astype\(int\)"):
        bj.fit("y", around(lambda d: level(d["i"] % 3) + d["i"] ** 3 / 1e24), data=TABLE)
    cured = around(lambda d: level(d["i"].astype(int) % 3) + d["i"] ** 3 / 1e24)
    expected = stats.norm.logpdf(Y, LEVELS[BIG % 3] + (BIG / 1e8) ** 3, 10).sum()
    assert bj.fit("y", cured, data=TABLE).loglik == pytest.approx(expected)


def test_a_count_of_trials_keeps_a_model_discrete():
    def successes(key, p, d):
        failed = (jnp.arange(20) < d["n"][:, None]) & ~jax.random.bernoulli(key, p["p"], (d.n, 20))
        return d["n"] - failed.sum(axis=1)

    data = {"y": [3, 5, 9, 4], "n": [10, 12, 20, 7]}
    own = bj.Model(
        successes,
        lambda p, y, d: binom.logpmf(y, d["n"], p["p"]),
        start={"p": 0.5},
        fit=lambda y, d: {"p": y.sum() / d["n"].sum()},
    )
    found = bj.compare("y", {"own": own, "poisson": models.poisson()}, data=data)
    assert found.loglik["own"] == pytest.approx(stats.binom.logpmf(*data.values(), 21 / 49).sum())
