"""Whether a selection draws all its replicates, or stops early."""

import math
from collections.abc import Sequence

from bitsec_jax.bound import Bound
from bitsec_jax.engine import batching
from bitsec_jax.engine.candidates import CandidateSet
from bitsec_jax.engine.sequential import FEW
from bitsec_jax.engine.stopping import Stopping
from bitsec_jax.problem import options
from bitsec_jax.selection import prevalence

# The numbers that all the fits to one replicate of every model may hold, for the full bootstrap to
# take a second or less. A clock would do better, but a seed must give one result anywhere.
_QUICK = 2500
_STEPS = 30  # passes that the general optimiser makes for each one of a family's own fit
_NEAR_ALPHA = 100  # times `replicates` that `risk` may draw


def stopping(
    candidates: CandidateSet,
    alpha: float,
    replicates: int,
    risk: float | None,
    may_stop: bool,
) -> Stopping | None:
    models = candidates.models
    least = max(FEW, math.ceil(1 / alpha))  # enough to show a threshold
    if risk is not None:
        each = options.share("risk", risk) / (len(models) - 1)
        return Stopping((alpha,), _NEAR_ALPHA * replicates, least, each, endless=True)
    if may_stop and _work(models) * candidates.scorers[0].draws > _QUICK:
        # Bounds on prevalence ask on which side of their cut each p-value lies.
        return Stopping(tuple(sorted({alpha, prevalence.CUT})), replicates, least)
    return None


def _work(models: Sequence[Bound]) -> int:
    searched = [model.fit is None and bool(model.start) for model in models]
    sizes = [batching.footprint([model]) for model in models]
    return len(models) * sum(size * _STEPS**it for size, it in zip(sizes, searched, strict=True))
