"""Stasis and walks, alone or on either side of a shift: every model but Ornstein-Uhlenbeck."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp

from bitsec_jax.model import Design, Params
from bitsec_jax.models.paleo.kalman import Link
from bitsec_jax.models.paleo.series import Samples


class Regime(NamedTuple):
    """The names of one mode of evolution's parameters, or None for those that it lacks."""

    level: str
    slope: str | None = None
    variance: str | None = None

    @property
    def walks(self) -> bool:
        return self.variance == "vstep"


STASIS = Regime("theta", variance="omega")
URW = Regime("anc", variance="vstep")
GRW = Regime("anc", "mstep", "vstep")


@dataclass(frozen=True)
class Regimes:
    """One regime, or two with at least `minb` samples each."""

    parts: tuple[Regime, ...]
    minb: int = 0

    @property
    def variances(self) -> list[str]:
        return list(dict.fromkeys(part.variance for part in self.parts if part.variance))

    @property
    def names(self) -> list[str]:
        names = dict.fromkeys(name for part in self.parts for name in part if name)
        return [*names, "shift1"] if len(self.parts) > 1 else list(names)

    def coefficients(self, design: Design) -> list[str]:
        return [name for name in self.names if name not in (*self.variances, "shift1")]

    def link(self, params: Params, sample: Samples, design: Design) -> Link:
        # For each regime: whether the sample lies in it, and the time at which it begins.
        stretches: list[tuple[Any, Any]] = [(sample.real, 0.0)]
        if len(self.parts) > 1:
            before = sample.real * (sample.index + 0.5 < params["shift1"])
            last = (jnp.asarray(params["shift1"]) - 0.5).astype(int)
            origin = jnp.asarray(design["samples"].time)[last]
            stretches = [(before, 0.0), (sample.real - before, origin)]
        decay, error = 0 * sample.real, sample.error
        columns: dict[str, Any] = {}
        for part, (inside, origin) in zip(self.parts, stretches, strict=True):
            columns[part.level] = columns.get(part.level, 0) + inside
            if part.slope:
                columns[part.slope] = inside * (sample.time - origin)
            if part.walks:
                decay = inside
            elif part.variance:
                error = error + inside * params[part.variance]
        return Link(decay, decay * sample.gap * params.get("vstep", 0.0), error, columns)
