"""XLA: which TensorFlow op each compiled instruction came from.

Follows `xla/service/hlo.proto`. XLA's rewrites leave some instructions without a name, the filter
gradients of convolutions above all. Those take one from the data flow, and are marked as inferred.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

from ..model.ops import Phase, phase_of
from ..model.trace import Op
from .schema import messages, text

pb = messages(
    Hlo="module:Module=1",
    Module="computations:Computation*=3",
    Computation="instructions:Instruction*=2 id:int64=5",
    Instruction="name:string=1 opcode:string=2 shape:Shape=3 metadata:Metadata=7 target:string=28 "
    "id:int64=35 operands:int64*=36 calls:int64*=38",
    Shape="dimensions:int64*=3 parts:Shape*=4",
    Metadata="op_type:string=1 op_name:string=2",
)
_LOCAL_ID = 0xFFFFFFFF  # newer versions keep the computation's id in an instruction's upper half
_CONTAINERS = ("while", "call", "conditional")
_REACH = 2000  # instructions to visit in search of a name


class Program:
    def __init__(self, proto: bytes) -> None:
        computations = pb.Hlo.FromString(proto).module.computations
        self._bodies = {c.id: list(c.instructions) for c in computations}
        self._by_name: dict[str, Any] = {}
        self._operands: dict[str, list[Any]] = {}
        self._users: dict[str, list[Any]] = defaultdict(list)
        for body in self._bodies.values():
            by_id = {instruction.id & _LOCAL_ID: instruction for instruction in body}
            for instruction in body:
                found = (by_id.get(operand & _LOCAL_ID) for operand in instruction.operands)
                self._by_name[instruction.name] = instruction
                self._operands[instruction.name] = [op for op in found if op is not None]
                for operand in self._operands[instruction.name]:
                    self._users[operand.name].append(instruction)

    def op(self, name: str) -> Op | None:
        instruction = self._by_name.get(name)
        if instruction is None:
            return None
        shapes, opcode = str(_dimensions(instruction)), text(instruction.opcode)
        if opcode in _CONTAINERS:
            return Op(name, opcode)
        if named := self._named(instruction):
            op_type = text(named.metadata.op_type) or opcode
            return Op(text(named.metadata.op_name), op_type, shapes=shapes)
        if _is_convolution(instruction) and (forward := self._forward_of(instruction)):
            scope = self._name(forward).rpartition("/")[0]
            gradient = "Conv2DBackpropFilter"
            return Op(f"gradient_tape/{scope}/{gradient}", gradient, shapes=shapes, inferred=True)
        donor = self._donor(instruction)
        return Op(donor or name, opcode, shapes=shapes, inferred=donor is not None)

    def _named(self, instruction: Any) -> Any:
        """Itself if it has a name, else the last instruction with one that it fuses."""
        fused = (inner for call in instruction.calls for inner in self._bodies.get(call, [])[::-1])
        real = (
            candidate
            for candidate in (instruction, *fused)
            if candidate.metadata.op_name not in ("", "XLA_Args", "XLA_Retvals")
        )
        return next(real, None)

    def _name(self, instruction: Any) -> str:
        named = self._named(instruction)
        return text(named.metadata.op_name) if named else ""

    def _forward_of(self, gradient: Any) -> Any:
        """The forward convolution whose kernel has this gradient's shape, and whose input it reads."""
        size = _shape_key(gradient)

        def fits(other: Any) -> bool:
            operands = self._operands[other.name]
            return (
                _is_convolution(other)
                and len(operands) > 1
                and _shape_key(operands[1]) == size
                and bool(self._name(other))
                and phase_of(self._name(other), "") is Phase.FORWARD
            )

        # Layers with equal kernels differ in their inputs, so look among those first.
        inputs = self._sources(gradient)
        candidates = [other for other in self._by_name.values() if fits(other)]
        sharing = [other for other in candidates if inputs & self._sources(other)]
        if len(sharing or candidates) == 1:
            return (sharing or candidates)[0]
        return next(filter(fits, self._walk(gradient, self._neighbours)), None)

    def _sources(self, instruction: Any) -> set[str]:
        """The ops that made an instruction's operands, seen through unnamed reshuffling."""
        upstream = self._walk(
            instruction,
            lambda at: self._operands[at.name] if at is instruction or not self._name(at) else [],
        )
        return {self._name(at) or at.name for at in upstream if self._name(at) or not at.operands}

    def _donor(self, instruction: Any) -> str | None:
        """A layout change serves the instruction that reads it; failing that, the one it reads."""
        for edges in (self._users, self._operands):
            for other in self._walk(instruction, lambda at: edges[at.name]):  # noqa: B023
                if other.opcode in _CONTAINERS:
                    continue
                if name := self._name(other):
                    return name
                if _is_convolution(other) and (forward := self._forward_of(other)):
                    return f"gradient_tape/{self._name(forward)}"
        return None

    def _neighbours(self, instruction: Any) -> list[Any]:
        return self._operands[instruction.name] + self._users[instruction.name]

    @staticmethod
    def _walk(start: Any, edges: Callable[[Any], list[Any]]) -> Iterator[Any]:
        """Nearest first."""
        seen, queue = {start.name}, deque([start])
        while queue and len(seen) < _REACH:
            for other in edges(queue.popleft()):
                if other.name not in seen:
                    seen.add(other.name)
                    queue.append(other)
                    yield other


def _is_convolution(instruction: Any) -> bool:
    return bool(instruction.opcode == "convolution" or "conv" in text(instruction.target).lower())


def _dimensions(instruction: Any) -> list[int]:
    shape = instruction.shape  # cuDNN's calls give a tuple of the result and scratch space
    return list((shape.parts[0] if shape.parts else shape).dimensions)


def _shape_key(instruction: Any) -> list[int]:
    return sorted(size for size in _dimensions(instruction) if size != 1)
