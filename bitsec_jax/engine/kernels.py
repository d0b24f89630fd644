"""The compiled steps of a bootstrap, each written for one trial.

A kernel holds one model at most, and so compiles once for every set that the model joins.
The observed data and the replicates go through the same `refit`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from bitsec_jax.engine.criteria import Scorer
from bitsec_jax.model import Model, Params
from bitsec_jax.numerics.random import as_key, fold_in

# Scores closer than this are tied. It is absolute, because units shift every score alike.
TIE = 1e-6
# In place of a model's index: whichever model wins.
ANY = -2


@jax.tree_util.register_static
@dataclass(frozen=True)
class Static:
    """A value that a kernel is compiled for."""

    value: Any


class Refit(NamedTuple):
    params: Params
    loglik: Any
    score: Any
    details: dict[str, Any]


def kernel(for_one_trial: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `f(shared, *of_trial)` as `f(mesh, shared, *of_trials)`, split over the mesh."""

    def batched(shared: Any, of_trials: tuple[Any, ...]) -> Any:
        return jax.vmap(partial(for_one_trial, shared))(*of_trials)

    def run(mesh: Mesh | None, shared: Any, *of_trials: Any) -> Any:
        if mesh is None:
            return batched(shared, of_trials)
        split = PartitionSpec("trials")
        return jax.shard_map(
            batched, mesh=mesh, in_specs=(PartitionSpec(), split), out_specs=split, check_vma=False
        )(shared, of_trials)

    run.__name__ = for_one_trial.__name__
    return jax.jit(run, static_argnums=0)


def replicate_keys(words: Array, first: Array, width: int) -> Array:
    """A key for each replicate that depends on its index alone, and not on the batching."""
    return jax.vmap(partial(fold_in, as_key(words)))(first + jnp.arange(width, dtype=first.dtype))


@kernel
def keys(width: Static, words: Array, first: Array) -> Array:
    """Apart from `draw`, into which XLA would fuse them, and hash them again for every variate."""
    return replicate_keys(words, first, width.value)


@kernel
def draw(shared: tuple[Static, Any], keys: Array) -> Any:
    noise, design = shared
    return jax.vmap(noise.value, (0, None))(keys, design)


@kernel
def simulate(shared: tuple[Model, Static], noise: Any, params: Params) -> Any:
    """Data sets from one parameter value or, if the flag is set, each from its own."""
    model, each = shared
    y = jax.vmap(model.from_noise, (0, 0 if each.value else None))(noise, params)
    return jax.tree.map(lambda values: values.astype(float), y)


@kernel
def refit(shared: tuple[Model, Scorer], y: Any, start: Params, words: Array, first: Array) -> Refit:
    model, scorer = shared

    def one(key: Array, y: Any) -> Refit:
        params, loglik = model.estimate(y, start)
        score, details = scorer(key, model, y, params, loglik)
        return Refit(params, loglik, jnp.where(jnp.isfinite(loglik), score, -loglik), details)

    return jax.vmap(one)(replicate_keys(words, first, len(jax.tree.leaves(y)[0])), y)


def lowest(scores: Array) -> Array:
    """The default preference: `argmin`, written out because XLA's is slow on short rows."""
    index, least = jnp.array(0), scores[0]
    for model in range(1, len(scores)):
        index = jnp.where(scores[model] < least, model, index)
        least = jnp.minimum(least, scores[model])
    return index


@kernel
def prefer(preference: Static, scores: Sequence[Array]) -> Array:
    """The best model in each replicate: -1 where a fit failed, or none can produce the data."""
    unusable = ~(reduce(jnp.minimum, scores) < jnp.inf)
    return jnp.where(unusable, -1, jax.vmap(preference.value)(jnp.stack(scores, axis=-1)))


@kernel
def failures(_: None, winner: Array) -> Array:
    return _count(winner < 0)


@kernel
def average(_: None, params: Params, score: Array, winner: Array, among: Array) -> tuple[Any, Any]:
    """The mean and number of a model's refits that exist, in the replicates that `among` wins."""
    kept = jnp.isfinite(score) & ((winner == among) | (among == ANY))
    count = _count(kept)

    def mean(values: Array) -> Array:
        return jnp.sum(jnp.where(kept, values.T, 0.0), axis=-1).T / count

    return jax.tree.map(mean, params), count


@kernel
def differences(_: None, one: Array, other: Array, rest: Sequence[Array]) -> tuple[Array, ...]:
    """Each of two models' scores less the best of all others, and the count of failures."""
    first = one - reduce(jnp.minimum, rest, other)
    return first, other - reduce(jnp.minimum, rest, one), _count(jnp.isnan(first))


@kernel
def hits(_: None, delta: Array, observed: Array, sign: Array) -> Array:
    return _count(is_hit(delta, observed, sign))


def is_hit(delta: Any, observed: Any, sign: Any) -> Any:
    """Whether `sign * delta >= sign * observed`. Ties are hits, and so is the NaN of a failure."""
    return ~(sign * delta < sign * observed - TIE)


def _count(flags: Array) -> Array:
    return jnp.sum(flags.astype(float))


@kernel
def probes(model: Model, params: Params) -> list[Params]:
    values = model.probes({**params, **model.design.fixed}, model.design) if model.probes else []
    return [{name: value[name] for name in params} for value in values]


@kernel
def named(shared: tuple[Model, Static], params: Params) -> Params:
    model, names = shared
    return replace(model, names=names.value).named(params)


@kernel
def unnamed(shared: tuple[Model, Static], values: Params) -> Params:
    model, names = shared
    return replace(model, names=names.value).unnamed(values)
