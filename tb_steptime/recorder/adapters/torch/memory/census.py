"""The tensors that are alive on one device, found from models, optimizers and variables."""

from __future__ import annotations

import gc
import sys
from collections import Counter, deque
from functools import lru_cache
from itertools import islice
from typing import Any, Iterable, Iterator, NamedTuple

from .... import kit
from .. import paths, tensors, turns

_DEEPEST = 5
_CONTAINERS = (list, tuple, set, deque)
_DATA = ("torch.utils.data", "torchmetrics", "transformers.tokenization", "transformers.feature")


class Block(NamedTuple):
    kind: str
    row: str
    size: int
    storage: Any


class Census:
    """Each storage counts once, for whatever reaches it first.

    Args:
        most: How many objects to look at behind variables.
        has_graphs: Whether to follow autograd's graphs to what they have saved.
    """

    def __init__(self, device: Any, most: int, has_graphs: bool = False) -> None:
        self.blocks: list[Block] = []
        self._torch, self._device = sys.modules["torch"], device
        self._most, self._has_graphs = most, has_graphs
        self._unpacks = has_graphs and _may_unpack(self._torch)
        self._seen: dict[int, Any] = {}  # which keeps each id taken
        self._rows: dict[int, str] = {}
        for module, path in paths.modules():
            for parameter in module.parameters(recurse=False):
                self._rows.setdefault(id(parameter), path)
                self._add_parameter(parameter)
            for buffer in module._buffers.values():
                self._add("other", path, buffer)
        for optimizer in list(turns.optimizers):
            for parameter in (one for group in optimizer.param_groups for one in group["params"]):
                self._add_parameter(parameter)
                state = optimizer.state.get(parameter)
                for tensor in tensors.inside(state):
                    self._add("optimizer", self._rows.get(id(parameter), ""), tensor)

    @property
    def total(self) -> int:
        return sum(block.size for block in self.blocks)

    def holdings(self) -> list[kit.Holding]:
        sums: Counter[tuple[str, str]] = Counter()
        for kind, row, size, _ in self.blocks:
            sums[kind, row] += size
        return [(*key, size) for key, size in sums.items()]

    def add_value(self, value: Any, row: str = "") -> list[Block]:
        """Returns the blocks that only this value has led to. `row` is the layer that made it."""
        before, nodes = len(self.blocks), []
        found = [one for one in self._tensors(value, _DEEPEST) if id(one) not in self._rows]
        if self._has_graphs:
            nodes = self._nodes_behind(one.grad_fn for one in found)
        for node, own in zip(nodes, self._rows_of(nodes)):
            for saved in _saved_by(node, self._unpacks):
                self._add("activations", own, saved)
        for tensor in found:
            if not isinstance(tensor, self._torch.nn.Parameter):
                is_made = tensor.grad_fn is not None or bool(row)
                self._add("activations" if is_made else "other", row, tensor, may_be_foreign=False)
        return self.blocks[before:]

    def _add_parameter(self, parameter: Any) -> None:
        row = self._rows.get(id(parameter), "")
        self._add("parameters", row, parameter)
        self._add("gradients", row, parameter.grad if parameter.is_leaf else None)

    def _add(self, kind: str, row: str, tensor: Any, may_be_foreign: bool = True) -> None:
        """Foreign memory is not the allocator's, as NumPy's is not."""
        storage: Any = None if tensor is None else tensors.storage_of(tensor)
        is_here = storage is not None and storage.device == self._device and self._is_new(storage)
        if is_here and (may_be_foreign or storage.resizable()):
            self.blocks.append(Block(kind, row, storage.nbytes(), storage))

    def _is_new(self, value: object) -> bool:
        is_new = id(value) not in self._seen
        self._seen[id(value)] = value
        return is_new

    def _tensors(self, value: Any, depth: int) -> Iterator[Any]:
        """Runs none of the script's code, as iterating over its own classes would."""
        kind: Any = type(value)
        self._most -= 1
        if issubclass(kind, self._torch.Tensor):
            yield value
        elif depth and self._most > 0 and _may_hold(kind) and self._is_new(value):
            parts: Any = ()
            with kit.guarded():
                base = next((one for one in _CONTAINERS if issubclass(kind, one)), None)
                if base is not None:
                    parts = list(islice(base.__iter__(value), self._most))
                else:
                    own = (
                        value
                        if issubclass(kind, dict)
                        else object.__getattribute__(value, "__dict__")
                    )
                    parts = list(islice(dict.values(own), self._most))
            if parts and type(parts[0]) in (int, float, str) and type(parts[-1]) is type(parts[0]):
                parts = parts if len(parts) < 100 else ()
            for part in parts:
                yield from self._tensors(part, depth - 1)

    def _nodes_behind(self, ends: Iterable[Any]) -> list[Any]:
        """In the order in which they were made."""
        found = [node for node in ends if node is not None and self._is_new(node)]
        for node in found:
            found += [
                one for one, _ in node.next_functions if one is not None and self._is_new(one)
            ]
        made = (node for node in found if not hasattr(node, "variable"))
        return sorted(made, key=lambda node: node._sequence_nr())

    def _rows_of(self, nodes: list[Any]) -> list[str]:
        """A node has the layer of its parameter, or else the parent of the layers around it."""
        own = [self._row_of(node, 2) for node in nodes]
        following: list[str | None] = [None]
        for row in own[:0:-1]:
            following.append(row or following[-1])
        rows, last = [], None
        for row, later in zip(own, following[::-1]):
            last = row or last
            sides = [one.split("/") for one in (last, row or later) if one]
            shared = paths.common(sides) if len(sides) > 1 else [*sides, []][0][:-1]
            rows.append(row or "/".join(shared))
        return rows

    def _row_of(self, node: Any, hops: int) -> str | None:
        """A weight may be transposed or cast first. A compiled graph's are of many layers."""
        rows = []
        for one, _ in node.next_functions:
            if hasattr(one, "variable"):
                rows.append(self._rows.get(id(one.variable)))
            elif hops and type(one).__name__.startswith(("TBack", "ToCopyBack")):
                rows.append(self._row_of(one, hops - 1))
        return "/".join(paths.common(row.split("/") for row in rows if row)) or None


@lru_cache(maxsize=1024)
def _may_hold(kind: type) -> bool:
    if issubclass(kind, (*_CONTAINERS, dict, sys.modules["torch"].nn.Module)):
        return True
    home = str(kind.__module__)
    file = getattr(sys.modules.get(home), "__dict__", {}).get("__file__")
    return (
        home.startswith(_DATA) or home == "__main__" or bool(file and kit.frames.is_user_file(file))
    )


@lru_cache(maxsize=1024)
def _saved_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if name.startswith("_raw_saved_")]


def _saved_by(node: Any, unpacks: bool) -> Iterator[Any]:
    for name in _saved_names(node.__class__):
        found: list[Any] = []
        with kit.guarded():  # a backward pass has freed them
            saved = getattr(node, name[len("_raw") :] if unpacks else name)
            found = list(saved) if type(saved) is tuple else [saved]
            found = found if unpacks else [one.data for one in found]
        yield from tensors.inside(found, most=len(found))


def _may_unpack(torch: Any) -> bool:
    """Older versions must unpack a saved tensor, which under checkpointing computes it again."""
    if hasattr(torch._C._autograd.SavedTensor, "data"):
        return False
    return not any(type(one).__name__ == "_CheckpointFrame" for one in gc.get_objects())


def variables_of(frame: Any) -> dict[str, Any]:
    """A function's own come first."""
    found = kit.frames.variables(frame)
    own = frame.f_code.co_varnames
    names = sorted((name for name in found if name[:2] != "__"), key=lambda name: name not in own)
    return {name: found[name] for name in names}
