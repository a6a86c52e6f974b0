"""The data flow of a session's trace: which ops use each variable, and which ops update it."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from ....model.ops import Phase
from ....model.trace import Op
from .flops import shapes_of
from .ops import VARIABLES, producer_of

_WRITE = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]|Assign|(Resource)?Scatter(Nd)?[A-Z]")
_READS = ("Identity", "ReadVariableOp")


class Flow:
    def __init__(self, graph: list[Op]) -> None:
        self._ops = {op.name: op for op in graph if op.inputs or op.type in VARIABLES}
        self._inputs = {
            name: [producer_of(tensor) for tensor in op.inputs if not tensor.startswith("^")]
            for name, op in self._ops.items()
        }
        self._users: dict[str, list[str]] = defaultdict(list)
        for name, inputs in self._inputs.items():
            for source in inputs:
                self._users[source].append(name)
        self._phases = {op.name: op.phase for op in graph}
        gradients = [name for name in self._ops if self._phases[name] is Phase.BACKWARD]
        self._after_gradients = self._reach(gradients, self._users, self._is_no_gradient)
        self.weights = {
            variable
            for name, op in self._ops.items()
            if op.phase is Phase.FORWARD
            and name not in self._after_gradients
            and op.type not in _READS
            for variable in self._variables_read(name)
            if self._phases[variable] is not Phase.OPTIMIZER
        }
        """The variables that the model's forward pass uses."""
        self.updates = self._find_updates()
        """For each optimizer op, the variable that it helps update, or None if several."""

    def variable_of(self, name: str) -> str | None:
        """Returns the weight that an op defines, reads or uses; the first if there are several."""
        own = self._variable_behind(name)
        used = [own] if own else self._variables_read(name)
        return next((variable for variable in used if variable in self.weights), None)

    def outputs(self, rows: Mapping[str, str]) -> dict[str, Op]:
        """Returns each row's output: its op with the largest result that another row reads."""
        found: dict[str, tuple[int, Op]] = {}
        for name, row in rows.items():
            op = self._ops[name]
            is_read = any(rows.get(user, row) != row for user in self._users.get(name, ()))
            if is_read and not self._variable_behind(name) and (shapes := shapes_of(op)):
                size = math.prod(shapes[0])
                if size > found.get(row, (0, op))[0]:
                    found[row] = size, op
        return {row: op for row, (_, op) in found.items()}

    def sizes(self) -> dict[str, tuple[int, str | None]]:
        """Each variable's bytes, and the weight in whose update it is used.

        A handle that is never read, as an optimizer's state is not, has the size of that weight.
        """
        sizes: dict[str, int] = {}
        weights: dict[str, str] = {}
        for name, op in self._ops.items():
            variable = self._variable_behind(name)
            if variable and op.type != "VarHandleOp" and (shapes := shapes_of(op)):
                bits = re.search(r"\d+", op.dtype)
                sizes[variable] = math.prod(shapes[0]) * int(bits[0] if bits else 32) // 8
            if weight := self.updates.get(name):
                weights |= dict.fromkeys(self._variables_read(name), weight)
        unread = {name: sizes.get(weight, 0) for name, weight in weights.items()}
        return {name: (max(size, 0), weights.get(name)) for name, size in (unread | sizes).items()}

    def _is_no_gradient(self, name: str) -> bool:
        return self._phases.get(name) is not Phase.BACKWARD

    def _variable_behind(self, name: str) -> str | None:
        op = self._ops.get(name)
        if op is not None and op.type in _READS and self._inputs[name]:
            op = self._ops.get(self._inputs[name][0])
        return op.name if op is not None and op.type in VARIABLES else None

    def _variables_read(self, name: str) -> list[str]:
        return list(filter(None, map(self._variable_behind, self._inputs.get(name, ()))))

    @staticmethod
    def _reach(
        starts: Iterable[str], edges: Mapping[str, list[str]], enters: Callable[[str], bool]
    ) -> set[str]:
        seen: set[str] = set()
        pending = list(starts)
        while pending:
            new = [one for one in edges.get(pending.pop(), ()) if one not in seen and enters(one)]
            seen.update(new)
            pending += new
        return seen

    def _find_updates(self) -> dict[str, str | None]:
        """Maps each optimizer op to the variable whose write it feeds, or else follows."""
        owners = {
            name: {self._inputs[name][0]}
            for name in self._after_gradients
            if _WRITE.match(self._ops[name].type) and self._inputs[name][0] in self.weights
        }

        def is_optimizers(name: str) -> bool:
            return name in self._after_gradients or self._phases.get(name) is Phase.OPTIMIZER

        def is_free(name: str) -> bool:
            return name not in settled and is_optimizers(name)

        for edges in (self._inputs, self._users, self._inputs):
            settled = set(owners)
            # An op shared by all variables, such as the learning rate, does not pass its owners
            # downstream.
            pending = [name for name in owners if edges is self._inputs or len(owners[name]) == 1]
            while pending:
                name = pending.pop()
                for other in filter(is_free, edges.get(name, ())):
                    mine = owners.setdefault(other, set())
                    if len(mine) < 2 and not owners[name] <= mine:
                        mine |= owners[name]
                        pending.append(other)
        return {name: min(found) if len(found) == 1 else None for name, found in owners.items()}
