"""JAX: deriving the layer and the phase from an instruction's name.

A name is a path of scopes, around which each transform wraps its own name:
`jit(step)/transpose(jvp(Net))/block_0/dense/dot_general`.
"""

from __future__ import annotations

import re
from functools import lru_cache

from ...model.ops import Phase
from ...model.rows import LOSS, METRICS, NO_LAYER, OPTIMIZER, is_layer

_NAME = re.compile(r"(p?jit|pmap)\(")
_FUNCTION = re.compile(r"(p?jit|pmap)\([^()]*(\([^()]*\))?[^()]*\)")
_TRANSFORM = re.compile(r"\w+\(|\)")
_CONTROL = re.compile(r"(?<![^/])(while/(body|cond)\w*|cond/branch_\d+_fun)/")
_INTERNAL = re.compile(
    r"while|branch_\d+_fun|checkpoint|rematted_computation|remat2?|closed_call|core_call"
    r"|custom_(jvp|vjp)_call\w*|shard_map|scan|.*->.*|.*,.*|"
)
_METHOD = re.compile(r"(?<=\w)\.(?=[_a-z])\w+$")  # Linen appends every method name but `__call__`
_ROWS = {"steptime.loss": LOSS, "steptime.metrics": METRICS, "steptime.optimizer": OPTIMIZER}
_PRODUCT = re.compile(r"dot_general|conv_general_dilated")


def is_name(name: str) -> bool:
    return _NAME.match(name) is not None


def is_differentiated(name: str) -> bool:
    return "jvp(" in name


def is_gradient(name: str) -> bool:
    return "transpose(jvp" in name


@lru_cache(maxsize=1 << 16)
def scopes_of(name: str) -> tuple[str, ...]:
    """Returns the scopes in a name that the user or a layer library opened."""
    path = _TRANSFORM.sub("", _FUNCTION.sub("", name.partition(";")[0]))
    found: list[str] = []
    for scope in _CONTROL.sub("", path).split("/")[:-1]:
        own = scope if scope in _ROWS else _METHOD.sub("", scope)
        if not _INTERNAL.fullmatch(scope) and (own == scope or found[-1:] != [own]):
            found.append(own)
    # In the backward pass of a checkpointed function, the path to it appears twice.
    twice = (n for n in range(len(found) // 2, 0, -1) if found[:n] == found[n : 2 * n])
    return tuple(found[next(twice, 0) if "checkpoint" in name else 0 :])


def has_layer(name: str) -> bool:
    return is_name(name) and is_layer(owner_of(name, False)[0])


def owner_of(name: str, has_layers: bool) -> tuple[str, Phase]:
    """Returns an instruction's row and phase.

    `has_layers` says whether other instructions of the same model have scopes.
    """
    scopes, phase = scopes_of(name), Phase.BACKWARD if is_gradient(name) else Phase.FORWARD
    if row := next((_ROWS[scope] for scope in scopes if scope in _ROWS), None):
        return row, Phase.OPTIMIZER if row == OPTIMIZER else phase
    if scopes:
        return "/".join(scopes), phase
    is_loss = has_layers and is_differentiated(name) and not _PRODUCT.search(name)
    return LOSS if is_loss else NO_LAYER, phase
