"""What a traced function's graph says of how it depends on an argument."""

import jax
from jax.extend.core import Jaxpr, JaxprEqn, Var

# Operations whose result moves in steps, and those whose slope does.
STEPS = {"lt", "le", "gt", "ge", "eq", "ne", "sign", "floor", "ceil", "round", "stop_gradient"}
_KINKS = {"abs", "max", "min", "clamp", "rem", "sort", "top_k", "is_finite", "argmax", "argmin"}
_KINKS |= {"reduce_max", "reduce_min", "cummax", "cummin"}


def reached(graph: Jaxpr, source: Var) -> list[Var]:
    """The variables that depend on one."""
    found = {source}
    for equation in graph.eqns:
        if any(isinstance(value, Var) and value in found for value in equation.invars):
            found.update(equation.outvars)
    return list(found)


def is_smooth(graph: Jaxpr) -> bool:
    """Whether the first argument passes through nothing that could make a step or a kink."""
    moving = set(reached(graph, graph.invars[0]))
    return not any(_is_rough(it) for it in graph.eqns if moving.intersection(it.outvars))


def _is_rough(equation: JaxprEqn) -> bool:
    inner = [getattr(value, "jaxpr", value) for value in jax.tree.leaves(equation.params)]
    inside = [step for graph in inner for step in getattr(graph, "eqns", ())]
    return equation.primitive.name in STEPS | _KINKS or any(map(_is_rough, inside))
