"""The options that the public calls share, checked once and put in the engine's terms."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, cast

from jax import Array

from bitsec_jax.bound import Bound
from bitsec_jax.engine import closest, rules
from bitsec_jax.engine.method import Settings
from bitsec_jax.engine.negligible import Box
from bitsec_jax.errors import InputError, unknown
from bitsec_jax.model import Interval, Params, limits
from bitsec_jax.numerics.rounding import Rounding

# What the public calls take. Each is checked, so the two that no type describes are `object`.
type Values = object  # a response: an array, a list, a series of any library, or a name
type Frame = object  # a table of any library that narwhals knows, or a mapping of columns
type Criterion = str | Callable[[Array, Array, Array], Array]
type Preference = Callable[[Array], Array]
type Priors = Mapping[str, Callable[[Params], Array]]
type Negligible = float | Mapping[str, Mapping[str, Interval]]
type Sizes = int | Sequence[int] | None
# Keywords by name, on their way to the call that checks them.
type Options = dict[str, Any]

REPLICATES = 1999
MOST_REPLICATES = 10_000_000

RULES = {
    name: getattr(rules, name)
    for name in ("strict", "closest", "thesis", "best", "delta10", "random_rival")
}


def name_of(option: object) -> str:
    """The name of a criterion or rule that may be a function."""
    if isinstance(option, str):
        return option.lower()
    # Without an object's address, which differs in every process.
    return getattr(option, "__name__", None) or re.sub(r" at 0x\w+", "", repr(option))


def whole(name: str, value: object, least: int, most: int) -> int:
    """Check a count. 1e6 is as good as 1_000_000."""
    integral = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    number = cast(int, value)
    if isinstance(value, bool) or not integral or number < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if number > most:
        raise InputError(f"{name} = {int(number):,} is more than the limit of {most:,}.")
    return int(number)


def checked_seed(seed: object) -> int:
    return whole("seed", seed, 0, 2**128)


def share(name: str, value: object) -> float:
    """Check a probability."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1, not {value!r}.")
    return float(value)


def checked_rounding(rounding: object) -> Rounding | float | None:
    """A step, or the rounding that a selection found."""
    if rounding is None or isinstance(rounding, Rounding):
        return rounding
    if (
        isinstance(rounding, bool)
        or not isinstance(rounding, Real)
        or not 0 < float(rounding) < math.inf
    ):
        raise InputError(f"rounding must be a positive step, such as 0.1, not {rounding!r}.")
    return float(rounding)


def checked_replicates(replicates: object, alpha: float | None = None) -> int:
    replicates = whole(
        "replicates", REPLICATES if replicates is None else replicates, 1, MOST_REPLICATES
    )
    if alpha is not None and 1 / (replicates + 1) > alpha:
        raise InputError(
            f"With {replicates} replicates no p-value could reach alpha = {alpha:g}. "
            f"Use at least {math.ceil(1 / alpha) - 1} replicates."
        )
    return replicates


def checked_rule(rule: object, known: Mapping[str, rules.Rule] = RULES) -> rules.Rule:
    if callable(rule):
        return rule
    if name_of(rule) not in known:
        raise unknown("rule", rule, known)
    return known[name_of(rule)]


def settings(
    negligible: Negligible | None,
    smooth: bool,
    models: Mapping[str, Bound],
    chosen: Collection[rules.Rule],
) -> Settings:
    """Check that the rules can judge these models, and what is negligible."""
    for name, model in models.items() if rules.closest in chosen else ():
        if why := closest.obstacle(model):
            raise InputError(
                f"The rule closest needs independent rows and smooth parameters, but {name!r} "
                f"{why}. Use the rule strict."
            )
    if (
        negligible is not None
        and rules.strict not in chosen
        and (isinstance(negligible, Real) or rules.closest in chosen)
    ):
        raise InputError("negligible needs the rule strict.")
    if isinstance(negligible, Real):
        return Settings(smooth=bool(smooth), gain=share("negligible", negligible))
    return Settings(_boxes(negligible, models), bool(smooth))


def _boxes(negligible: Negligible | None, models: Mapping[str, Bound]) -> dict[int, Box]:
    """Check `negligible`, and key it by the models' positions."""
    example = "{'directed': {'drift': (-0.2, 0.2)}}"
    negligible = {} if negligible is None else negligible
    if not isinstance(negligible, Mapping) or not all(
        isinstance(box, Mapping) and box for box in negligible.values()
    ):
        raise InputError(
            "negligible is a share of the variation, such as 0.05, or maps models to intervals of "
            f"parameters, as in {example}."
        )
    checked: dict[int, Box] = {}
    for name, box in negligible.items():
        if name not in models:
            raise unknown("model in negligible", name, models)
        checked[list(models).index(name)] = {
            parameter: _interval(models[name], parameter, ends) for parameter, ends in box.items()
        }
    return checked


def _interval(model: Bound, name: str, ends: Interval) -> tuple[float, float]:
    if name not in model.names:
        raise unknown("estimated parameter in negligible", name, model.names)
    try:
        low, high = map(float, limits(ends))
    except (TypeError, ValueError):
        low = high = math.nan
    least, most = limits(model.bounds.get(name, (None, None)))
    if not low < high or (low <= least and high >= most) or low >= most or high <= least:
        raise InputError(
            f"The negligible interval of {name} must be (low, high) with low < high, and hold "
            f"some but not all of its values. It is {ends!r}."
        )
    # An end at the parameter's bound has nothing beyond it to simulate.
    return (low if low > least else -math.inf), (high if high < most else math.inf)
