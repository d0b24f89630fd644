"""The built-in families. Fix any parameter by giving it as a keyword: `normal(sd=1)`."""

from importlib import import_module
from typing import Any

_DISTRIBUTIONS = (
    "lognormal gamma weibull exponential poisson negative_binomial logistic student_t laplace "
    "beta pareto binomial"
)
_HOMES = {
    "normal": "normal",
    **{name: f"distributions.{name}" for name in _DISTRIBUTIONS.split()},
    **dict.fromkeys(["stasis", "random_walk", "directed_walk"], "walks"),
    **{name: f"regression.{name}" for name in ["linear", "glm", "nonlinear", "segmented", "mixed"]},
}
_HOMES["normal"] = "distributions.normal"

__all__ = [*_HOMES, "paleo"]


def __getattr__(name: str) -> Any:
    if name == "paleo":
        return import_module(f"{__name__}.paleo")
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
