import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bitsec_jax.numerics.search import maximise


def search(function, grid, arguments):
    with jax.enable_x64(True):
        one = lambda a: maximise(lambda x: function(x, a), grid)  # noqa: E731
        return jax.device_get(jax.jit(jax.vmap(one))(arguments))


def test_finds_peaks_inside_and_exactly_on_the_bounds():
    peaks = np.random.default_rng(0).uniform(-1, 6, 500)
    found = search(lambda x, a: x - jnp.exp(x - a), [0, 0.3, 1, 2.5, 5], peaks)
    assert found.x == pytest.approx(np.clip(peaks, 0, 5), abs=1e-4)
    assert np.all(found.x[peaks < 0] == 0) and np.all(found.x[peaks > 5] == 5)


def test_finds_the_higher_of_two_peaks_and_passes_over_nan():
    def humps(x, tilt):
        return tilt * x - (x**2 - 1) ** 2 + 0 * jnp.sqrt(x + 1.7)

    found = search(humps, np.linspace(-2, 2, 9), np.array([-0.1, 0.1, np.nan]))
    peak = np.roots([-4, 0, 4, 0.1]).max()
    assert found.x[:2] == pytest.approx([-peak, peak], abs=1e-4)
    assert np.isnan(found.value[2])
