"""The row and the phase of each op of a graph, from the best evidence available.

The order is: the recorder's note on the op, the data flow of a session's trace, the op's name
scopes. An op with none of these goes to the variable that it uses, or to the user's line that
created it.
"""

from __future__ import annotations

import re
from collections import Counter
from functools import cached_property

from msgspec.structs import replace

from ....dialects.known import Known
from ....model.ops import Phase
from ....model.records import Holding
from ....model.rows import NO_LAYER, OPTIMIZER, RUNTIME, is_layer
from ....model.trace import Op
from .flow import Flow
from .layers import Scopes
from .names import forward_name, own_names
from .ops import VARIABLES, is_optimizer_scope, phase_of

_MINIMIZED = re.compile(r"(.+?)/update_.*/(Resource)?(Sparse)?Apply[A-Z]\w*$")
_COUNTER = re.compile(r"(.*/)?(global_step|beta[12]_power)(_\d+)?$")
"""The variables with which an optimizer counts its steps."""


class Owners:
    def __init__(self, graph: list[Op], known: Known) -> None:
        self._known = known
        self._found: dict[Op, tuple[str, Phase]] = {}
        applied = (_MINIMIZED.match(op.name) for op in graph if "Apply" in op.type)
        self._optimizers = tuple(
            f"{scope}/" for scope in {*known.optimizers, *(found[1] for found in applied if found)}
        )
        # A layer may be named like an optimizer, but only a layer has a `kernel` variable.
        kernels = (op.name for op in graph if op.type in VARIABLES and op.name.endswith("/kernel"))
        self._namesakes = tuple(
            f"{scope}/"
            for scope in {*known.scopes, *(name.removesuffix("/kernel") for name in kernels)}
            if any(map(is_optimizer_scope, scope.split("/")))
        )
        self._graph = [self._with_true_phase(op) for op in graph]
        self._flow = Flow(self._graph)
        self._scopes = Scopes(self._graph, known)

    def owner_of(self, op: Op) -> tuple[str, Phase]:
        if op not in self._found:
            row, phase = self._find_owner(op)
            counts = _COUNTER.match(op.name if row == NO_LAYER else row)
            self._found[op] = (OPTIMIZER, Phase.OPTIMIZER) if counts else (row, phase)
        return self._found[op]

    def _find_owner(self, op: Op) -> tuple[str, Phase]:
        if noted := self._noted(op.name):
            row, phase = noted
            if phase is Phase.OPTIMIZER and op.inferred and op.type in ("convolution", "dot"):
                phase = Phase.BACKWARD  # named after the update that consumes its gradient
            others = {found for name in op.fused if (found := self._noted(name))}
            if (
                phase is Phase.OPTIMIZER
                and len({r for r, p in others if p is phase} - {OPTIMIZER}) > 1
            ):
                return OPTIMIZER, phase  # one kernel updates several layers
            return self.row_of_variable(row) if row in self._known.variables else row, phase
        op = self._with_true_phase(op)
        if op.name in self._flow.updates:
            variable = self._flow.updates[op.name]
            return self.row_of_variable(variable) if variable else OPTIMIZER, Phase.OPTIMIZER
        row = self._scopes.row_of(op)
        if row in (NO_LAYER, RUNTIME, OPTIMIZER) or self._is_an_op(row, op):
            row = self._without_scope(op) or row
        return row, op.phase

    def row_of_variable(self, name: str) -> str:
        """Returns a variable's layer, or else the variable's name as a row of its own."""
        layer = self._scopes.home(name)
        return layer if is_layer(layer) and (layer in self._layers or not self._layers) else name

    def parameters(self) -> dict[str, int]:
        """Returns each row's parameter count, from the recorded variables that the model uses."""
        sizes: Counter[str] = Counter()
        for name, size in self._known.variables.items():
            if (name in self._flow.weights or not self._flow.weights) and not _COUNTER.match(name):
                sizes[self.row_of_variable(name)] += size
        return sizes

    def holdings(self) -> list[Holding]:
        """The bytes of the variables in a session's trace, by kind and row."""
        sums: Counter[tuple[str, str]] = Counter()
        for name, (size, weight) in self._flow.sizes().items():
            if _COUNTER.match(name):
                sums["optimizer", OPTIMIZER] += size
                continue
            kind = (
                "parameters" if name in self._flow.weights else "optimizer" if weight else "other"
            )
            sums[kind, self.row_of_variable(weight or name) if kind != "other" else ""] += size
        return [Holding(kind, row, size) for (kind, row), size in sums.items()]

    def outputs(self) -> dict[str, Op]:
        """Returns the op that produces each row's output, if the trace has the data flow."""
        rows = {op.name: self.owner_of(op) for op in self._graph if op.shapes and op.inputs}
        forward = {name: row for name, (row, phase) in rows.items() if phase is Phase.FORWARD}
        return self._flow.outputs(forward)

    @cached_property
    def _layers(self) -> set[str]:
        working = (op for op in self._graph if op.phase is Phase.FORWARD)
        own = self._flow.weights
        return {
            self._scopes.row_of(op)
            for op in working
            if op.name not in own and op.name.rpartition("/")[0] not in own
        }

    def _noted(self, name: str) -> tuple[str, Phase] | None:
        noted = self._known.ops
        return (
            next((noted[own] for own in own_names(name) if own in noted), None) if noted else None
        )

    def _with_true_phase(self, op: Op) -> Op:
        if op.phase is Phase.BACKWARD or not (self._optimizers or self._namesakes):
            return op
        names = own_names(op.name)
        if any(name.startswith(self._optimizers) for name in names):
            return op if op.phase is Phase.OPTIMIZER else replace(op, phase=Phase.OPTIMIZER)
        for scope in self._namesakes if op.phase is Phase.OPTIMIZER else ():
            for name in names:
                if name.startswith(scope):
                    return replace(op, phase=phase_of(name.removeprefix(scope), op.type))
        return op

    def _is_an_op(self, scope: str, op: Op) -> bool:
        """Whether `scope` is really the name of an op.

        In a function, an op's reads and gradients are named as if the op were a scope.
        """
        loose = self._known.loose
        return scope in loose and any(name in loose for name in own_names(op.name) if name != scope)

    def _without_scope(self, op: Op) -> str | None:
        name = forward_name(op.name)
        if variable := self._flow.variable_of(name if op.phase is Phase.BACKWARD else op.name):
            return self.row_of_variable(variable)
        loose = self._known.loose
        if not loose or op.phase is Phase.OPTIMIZER:
            return None
        top = () if name.startswith("gradient") else (own_names(name)[-1].partition("/")[0],)
        row = next((loose[key] for key in (*own_names(op.name), *top) if key in loose), None)
        return self.row_of_variable(row) if row and row in self._known.variables else row
