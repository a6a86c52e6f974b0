"""Counts a step's examples and tokens, from the shape of what its first learning model is given."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ... import kit

# So many like calls are moves, if a batch so much larger follows before any backward pass.
_MOVES, _LARGER = 3, 8


class Tally:
    """Keeps `Step.inputs` up to date, since other hooks may end the step at any time."""

    examples = 0
    varies = False
    """Whether the step's model was called on batches of different sizes before a backward pass."""
    fetched = 0
    """The examples that loaders gave since the last count."""
    batch_size = 0
    """That of the loader that gave the latest batch."""

    def __init__(self) -> None:
        self._step: kit.Step | None = None
        self._model, self._has_grad, self._is_fed = 0, False, False
        self._first = self._earlier = self._carried = (0, 0, 0)  # examples, tokens, micro-batches
        self._shape: Sequence[int] = []
        self.rows = self._repeats = self._backwards = self._updates = 0
        self._given: object = None  # to the last routine step, unless another call came since
        self._counted = kit.Step.inputs
        self._time_major: set[int] = set()
        self.acting: dict[int, Sequence[int]] = {}  # by model: the shape of its input for a move

    def count_routine(self, step: kit.Step, key: int, call: kit.Call) -> None:
        """Repeats the last count if the input is the same shape, which is much quicker."""
        shape = getattr(call.args[1], "shape", None) if len(call.args) > 1 else None
        given = shape, self.fetched
        if shape is None or given != self._given:
            self.count(step, key, call, True)
            self._given, self._counted = given, step.inputs
        else:
            self._step, step.inputs = step, self._counted
            self.fetched = self._backwards = self._updates = 0

    def count(
        self, step: kit.Step, key: int, call: kit.Call, has_grad: bool, eval_mode: bool = False
    ) -> None:
        self._given = None
        if step is not self._step or has_grad > self._has_grad:
            self._is_fed = step is self._step and self._is_fed
            self._step, self._model, self._has_grad = step, key, has_grad
            self._earlier = self._carried if step.kind == "train" else (0, 0, 0)
            self.rows = self._updates = 0
            self.varies = False
        elif key != self._model or self._updates or has_grad < self._has_grad:
            return
        elif self._backwards:
            self._earlier, self.rows = step.inputs[:3], 0
        self._backwards = 0
        shape, (rows, tokens) = self._shape, self._measure(call)
        if has_grad and self._repeats >= _MOVES and 0 < self.rows * _LARGER <= rows:
            self.acting[key] = shape
        self._repeats = self._repeats + 1 if rows == self.rows else 1
        self.varies |= bool(self.rows) and rows != self.rows
        examples, earlier_tokens, batches = self._earlier
        self.rows, self.examples = rows, examples + rows
        step.inputs = self.examples, earlier_tokens + tokens, batches + 1, +eval_mode
        if not batches:
            self._first = rows, tokens, 1

    def acts(self, key: int, call: kit.Call) -> bool:
        """Whether the call is an agent's move, which keeps gradients but will not use them."""
        given = call.args[1] if key in self.acting and len(call.args) > 1 else None
        return given is not None and getattr(given, "shape", None) == self.acting[key]

    def _measure(self, call: kit.Call) -> tuple[int, int]:
        torch, rows, tokens = sys.modules["torch"], 0, 0
        data = call.kwargs.get("input_ids")
        if data is None:
            data = self._tensor((*call.args, *call.kwargs.values()), torch.Tensor, 2)
        self._shape = [] if data is None or data.is_nested else data.shape
        shape = self._shape
        if len(shape) > 1:
            rows = shape[self._model in self._time_major]
            if len(shape) == 2 and data.dtype in (torch.int64, torch.int32):
                tokens = shape[0] * shape[1]
        elif shape:
            rows = 1 if data.is_floating_point() else shape[0]
        fetched, self.fetched = self.fetched, 0
        self._is_fed = self._is_fed or fetched > 1
        if self._is_fed and rows != fetched and not 0 < rows <= self.batch_size:
            rows = self.batch_size or rows  # the rows are a graph's nodes, or several views of each
        return int(rows), int(tokens)

    def _tensor(self, values: Any, tensor: type, depth: int) -> Any:
        for value in values:
            if isinstance(value, tensor):
                return value
            if isinstance(value, (tuple, list)):
                if self.fetched and len(value) == self.batch_size > 2:
                    return None  # one example in each
                inner: Any = value[:1]
            elif isinstance(value, Mapping):
                inner = [value["input_ids"]] if "input_ids" in value else value.values()
            else:
                continue
            found = self._tensor(inner, tensor, depth - 1) if depth else None
            if found is not None:
                return found
        return None

    def look_inside(self, module: Any, call: kit.Call) -> None:
        """A recurrent or attention layer shows whether the model's input has time first."""
        shape, step = self._shape, self._step
        if getattr(module, "batch_first", True) or len(shape) < 2 or step is None:
            return
        inner: Any = getattr(call.argument(1, "input"), "shape", [])
        is_new = self._model not in self._time_major
        if is_new and len(inner) == 3 and inner[1] == shape[1] != shape[0] == inner[0]:
            self._time_major.add(self._model)
            self.rows, self.examples = shape[1], self._earlier[0] + shape[1]
            step.inputs = (self.examples, *step.inputs[1:])

    def after_backward(self) -> None:
        self._backwards += 1
        if self._updates and self._step is not None:  # optimizers take turns on one batch
            self._step.inputs = (*self._first, 0)

    def after_update(self) -> None:
        self._updates, self._carried = self._updates + 1, (0, 0, 0)

    def carry_over(self, step: kit.Step) -> None:
        """Moves a step's examples to the next training step, whose update uses their gradients."""
        self._carried, step.inputs = step.inputs[:3], kit.Step.inputs
