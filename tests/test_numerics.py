import jax
import numpy as np
import pytest
from scipy import integrate, stats

from bitsec_jax.numerics import chi_squares, random
from bitsec_jax.numerics.linalg import span
from tests.sets import margin


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize("index", [0, 1, 2**32 - 1])
def test_fold_in_is_jaxs(index):
    key = jax.random.key(12345)
    assert random.fold_in(key, np.uint32(index)) == jax.random.fold_in(key, index)


def test_normals_and_uniforms_are_right_and_independent():
    key, shape = jax.random.key(0), (200_000,)
    draws = [random.normal(key, shape), random.uniform(key, shape), random.normal(key, shape, 1)]
    assert stats.kstest(draws[0], "norm").pvalue > 1e-3
    assert stats.kstest(draws[1], "uniform").pvalue > 1e-3
    assert np.mean(np.abs(draws[0]) > 3) == pytest.approx(0.0027, abs=margin(0.0027, shape[0]))
    assert np.abs(np.corrcoef(draws) - np.eye(3)).max() < 4 / np.sqrt(shape[0])


@pytest.mark.parametrize("freedom", [2, 3, 48, 20_000])
def test_chi_square_inversion(freedom):
    z = np.linspace(-5.42, 5.42, 201)
    exact = stats.chi2.isf(stats.norm.sf(z), freedom)
    assert np.asarray(chi_squares.from_normal(z, freedom)) == pytest.approx(exact, rel=1e-6, abs=0)


def test_chi_squares_of_one_degree_of_freedom_and_none():
    z = random.normal(jax.random.key(0), (100_000,))
    assert stats.kstest(chi_squares.from_normal(z, 1), stats.chi2(1).cdf).pvalue > 1e-3
    assert not chi_squares.from_normal(z, 0).any()


@pytest.mark.parametrize("count", [1, 3, 40])
def test_equal_weights_give_the_chi_square_tail(count):
    values = stats.chi2.isf([0.999, 0.5, 0.05, 1e-5], count)
    found = chi_squares.weighted_chi_square_tail(2 * values, np.full((4, count), 2.0))
    assert found == pytest.approx([0.999, 0.5, 0.05, 1e-5], abs=1e-7)


def test_unequal_weights_against_quadrature():
    exact = integrate.quad(
        lambda z: stats.norm.pdf(z) * stats.chi2.sf((4 - z**2 / 5) / 3, 1), -9, 9
    )
    found = chi_squares.weighted_chi_square_tail(np.array([4.0]), np.array([[3, 0.2, 0]]))
    assert found[0] == pytest.approx(exact[0], abs=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_span_finds_the_rank_in_any_units(seed):
    rng = np.random.default_rng(seed)
    rank = rng.integers(1, 6)
    columns = rng.normal(size=(30, rank)) @ rng.normal(size=(rank, 8))
    found = span(columns * 10.0 ** rng.integers(-100, 100, 8))
    assert list(found.kept) == [True] * rank + [False] * (8 - rank)
    assert found.basis.T @ found.basis == pytest.approx(np.eye(rank), abs=1e-13)
    assert found.basis @ (found.basis.T @ columns) == pytest.approx(columns, abs=1e-9)
