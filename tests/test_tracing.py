"""A user's function is identified by what it computes."""

import logging
import sys
import threading
from dataclasses import dataclass, make_dataclass
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bitsec_jax as bj
from bitsec_jax.numerics.fingerprint import fingerprint
from bitsec_jax.numerics.tracing import identify

X = np.arange(3.0)
FACTOR = 2.0
run = jax.jit(lambda function, x: function(x), static_argnums=0)


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def scaled(x):
    return FACTOR * x


def step(carry, x):
    return carry, FACTOR * x


@dataclass
class Scaler:
    def __call__(self, x):
        return self.factor * x

    @property
    def factor(self):
        return FACTOR


@jax.custom_jvp
def with_own_slope(x):
    return x


with_own_slope.defjvp(lambda primals, tangents: (primals[0], FACTOR * tangents[0]))

READERS = {
    "global": scaled,
    "jit": jax.jit(scaled),
    "scan": lambda x: jax.lax.scan(step, 0.0, x)[1],
    "cond": lambda x: jax.lax.cond(x[0] < 1, scaled, jnp.sin, x),
    "checkpoint": jax.checkpoint(scaled),
    "partial": partial(lambda function, x: function(x), jax.vmap(scaled)),
    "unhashable object": Scaler(),
    "method": Scaler().__call__,
    "looked up by name": lambda x: getattr(sys.modules[__name__], "FACTOR") * x,  # noqa: B009
}


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_a_changed_global_gives_another_program(reader, monkeypatch):
    seen = []
    for factor in (2.0, 3.0, 2.0):
        monkeypatch.setitem(globals(), "FACTOR", factor)
        seen.append(identify(reader, X))
        assert run(seen[-1], X).tolist() == list(factor * X)
    assert seen[0] is seen[2] is not seen[1]


def test_a_rule_for_a_derivative_counts(monkeypatch):
    slope = jax.jit(lambda function: jax.grad(function)(1.0), static_argnums=0)
    for factor in (2.0, 3.0):
        monkeypatch.setitem(globals(), "FACTOR", factor)
        assert slope(identify(with_own_slope, 1.0)) == factor


def test_callbacks_that_differ_only_in_python_are_told_apart():
    def calling(factor):
        return lambda x: jax.pure_callback(lambda x: factor * np.asarray(x), X, x)

    assert [run(identify(calling(factor), X), X)[1] for factor in (2, 3)] == [2, 3]


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["plain", "nested"])
def test_every_element_of_an_array_counts(wrap):
    weights = np.ones(5000)
    total = wrap(lambda x: jnp.sum(weights * x))
    assert run(identify(total, 1.0), 1.0) == 5000
    weights[2500] = 2
    assert run(identify(total, 1.0), 1.0) == 5001


def test_a_program_whose_array_was_overwritten_is_not_used_again():
    first, second = np.ones(3), np.ones(3)
    old = identify(lambda x: first * x, X)
    first[:] = 5
    assert identify(lambda x: second * x, X) is not old


def test_equal_functions_share_a_program_whatever_else_they_do():
    calls = []

    def counted(x):
        calls.append(1)
        return jax.nn.softplus(x) + 1

    known = identify(lambda x: jax.nn.softplus(x) + 1, X)
    assert identify(counted, X) is identify(counted, 5 * X) is known
    assert identify(lambda x: jax.nn.softplus(x) + 1.000000001, X) is not known


def test_names_of_arguments_count():
    first = identify(lambda p: p["a"] - p["b"], {"a": 1.0, "b": 1.0})
    assert identify(lambda p: p["c"] - p["d"], {"c": 1.0, "d": 1.0}) is not first


def test_a_function_that_changes_after_it_was_identified_is_refused():
    settings = SimpleNamespace(factor=17.0)
    known = identify(lambda x: settings.factor * x, X)
    settings.factor = 18.0
    with pytest.raises(bj.InputError, match="no longer computes"):
        run(known, X)
    assert identify(lambda x: 17.0 * x, X) is known
    assert run(known, X)[1] == 17


def test_a_fingerprint_follows_objects_and_survives_awkward_ones():
    held = SimpleNamespace(table=pd.DataFrame({"x": X, "g": list("abc")}), lock=threading.Lock())
    held.log, held.key, held.itself = logging.getLogger("own"), jax.random.key(0), held
    before = fingerprint(lambda: held)
    held.log.debug(held.table["x"].mean())
    assert fingerprint(lambda: held) == before
    held.table.loc[1, "g"] = "z"
    assert fingerprint(lambda: held) != before


class Settings:
    """Raises KeyError, and not AttributeError, for a name that it lacks."""

    def __init__(self, **values):
        self.values = values

    def __getattr__(self, name):
        return vars(self)["values"][name]


def chain_of(length, factor):
    link = None
    for _ in range(length):
        link = SimpleNamespace(factor=factor, rest=link)
    return link


HOLDERS = {
    "attributes from a dict": lambda factor: Settings(factor=factor),
    "long chain": partial(chain_of, 2000),
    "series": lambda factor: pd.Series({"factor": factor}),
    "class": lambda factor: type("Config", (), {"factor": factor}),
    "slots": lambda factor: make_dataclass("Config", ["factor"], slots=True)(factor),
    "with a model": lambda factor: SimpleNamespace(factor=factor, model=bj.models.normal()),
    "with a distribution": lambda factor: SimpleNamespace(factor=factor, law=stats.norm(0, 2)),
}


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_a_fingerprint_depends_on_what_an_object_holds_and_nothing_else(holder):
    first, again, other = (fingerprint(holder(factor)) for factor in (2, 2, 3))
    assert first == again != other


def test_an_attribute_is_not_taken_for_the_global_of_the_same_name(monkeypatch):
    before = fingerprint(lambda evidence: evidence.FACTOR)
    monkeypatch.setitem(globals(), "FACTOR", 9.0)
    assert fingerprint(lambda evidence: evidence.FACTOR) == before
