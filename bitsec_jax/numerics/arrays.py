"""Types for values that are NumPy arrays on the host and JAX arrays inside a kernel."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jax import Array

# Either kind of array. For what is only ever one kind, write `np.ndarray` or `Array`.
type Numbers = np.ndarray | Array

# Arrays and numbers in nested tuples, lists and dicts: what JAX calls a pytree.
type Tree = Numbers | float | Sequence["Tree"] | Mapping[str, "Tree"] | None

# One data set, or a block of them: the response, or the pytree that its models make of it, such as
# their sufficient statistics. Only those models know its structure.
type DataSet = Any

# A model's parameters by name. Each is a number, a NumPy array or a JAX array, and the same code
# does arithmetic on all three, which no one type describes.
type Params = dict[str, Any]


def padded(values: np.ndarray, shape: int | tuple[int, ...], filler: float = 0) -> np.ndarray:
    """`np.pad` at the far ends, up to a shape, in a tenth of its time for small arrays."""
    whole = np.full(shape, filler, values.dtype)
    whole[tuple(map(slice, values.shape))] = values
    return whole
