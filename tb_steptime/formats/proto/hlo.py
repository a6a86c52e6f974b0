"""XLA: which op of TensorFlow or JAX each compiled instruction came from.

Follows `xla/service/hlo.proto`. XLA's rewrites leave some instructions without an op name, above
all the filter gradients of convolutions. These get a name from the data flow, and are marked as
inferred.
"""

from __future__ import annotations

import re
from functools import cached_property, partial
from itertools import islice
from math import prod
from typing import Any

from msgspec.structs import replace

from ...dialects.xla import CONTAINERS
from ...frameworks.jax import dialect as jax
from ...frameworks.tensorflow.dialect.ops import make_op, phase_of
from ...model.ops import Phase
from ...model.rows import NO_LAYER, OPTIMIZER, is_layer
from ...model.trace import Op
from .hlo_flow import DataFlow, walk
from .hlo_lines import line_of
from .schema import messages, text

pb = messages(
    Hlo="module:Module=1",
    Module="computations:Computation*=3 stacks:Stacks=17",
    Stacks="files:string*=1 places:Place*=3 frames:Frame*=4",
    Place="file:int32=1 line:int32=3",
    Frame="place:int32=1 parent:int32=2",
    Computation="instructions:Instruction*=2 id:int64=5 root:int64=6",
    Instruction="name:string=1 opcode:string=2 shape:Shape=3 metadata:Metadata=7 target:string=28 "
    "index:int64=13 id:int64=35 operands:int64*=36 calls:int64*=38",
    Shape="dimensions:int64*=3 parts:Shape*=4",
    Metadata="op_type:string=1 op_name:string=2 file:string=3 line:int32=4 frame:int32=15",
)
_FILTER_GRADIENT = "Conv2DBackpropFilter"


class Program:
    def __init__(self, proto: bytes) -> None:
        module = pb.Hlo.FromString(proto).module
        computations, self._stacks = module.computations, module.stacks
        self._bodies = {c.id: list(c.instructions) for c in computations}
        self._by_name = {one.name: one for c in computations for one in c.instructions}
        self._home = {one.name: c.id for c in computations for one in c.instructions}
        self._flow = DataFlow(computations)

    def op(self, name: str) -> Op | None:
        instruction = self._by_name.get(name) or self._by_kernel.get(name)
        if instruction is None:
            return None
        shapes, opcode = str(_dimensions(instruction)), text(instruction.opcode)
        if opcode in CONTAINERS:
            return make_op(name, opcode)
        if self._is_jax:
            return self._jax_op(instruction, opcode, shapes)
        if named := self._named(instruction):
            op_type = text(named.metadata.op_type) or opcode
            op = make_op(text(named.metadata.op_name), op_type, shapes=shapes)
            return replace(op, fused=self._results(instruction)) if instruction.shape.parts else op
        if gradient := self._filter_gradient(instruction):
            return make_op(gradient, _FILTER_GRADIENT, shapes=shapes, inferred=True)
        borrowed, donor = self._donor(instruction)
        return make_op(borrowed or name, opcode, shapes=shapes, inferred=donor is not None)

    @cached_property
    def _is_jax(self) -> bool:
        return any(jax.is_name(text(one.metadata.op_name)) for one in self._by_name.values())

    def _fused(self, instruction: Any) -> list[Any]:
        return [inner for call in instruction.calls for inner in self._bodies.get(call, [])]

    def _jax_op(self, instruction: Any, opcode: str, shapes: str) -> Op:
        """Prefers the name of a fused matmul or convolution, which takes nearly all the time.

        XLA itself names a fusion after its last op.
        """
        fused = self._fused(instruction)
        products = [one for one in fused if one.opcode in ("dot", "convolution")]
        name = next(filter(None, map(self._name, [*products, instruction])), "")
        name = name or self._filter_gradient(instruction) or ""
        name, donor = (name, None) if name else self._donor(instruction)
        name = name or text(instruction.name)
        primitive = name.partition(";")[0].rpartition("/")[2]
        is_product = products or opcode in ("dot", "convolution")
        op_type = text(products[0].opcode) if products else opcode
        if opcode == "fusion" and not is_product and self._name(instruction):
            op_type = primitive
        op = make_op(name, op_type, shapes=shapes, inferred=not self._name(instruction))
        sources = (self._named(one) for one in (*products, instruction, donor) if one is not None)
        lines = (line_of(one.metadata, self._stacks) for one in sources if one is not None)
        op = replace(op, where=next(lines, ""))
        if not is_product and (row := self._updated(instruction, name, donor)):
            return replace(op, layer=row, phase=Phase.OPTIMIZER)
        return op

    def _updated(self, instruction: Any, name: str, donor: Any) -> str | None:
        """If the instruction is part of the optimizer's update, returns its row; otherwise None.

        The row is the layer whose gradient it consumes, or the optimizer if there is no single such
        layer. The update has no name scope, so it is recognised as the code outside the
        differentiated function that gradients flow into. An unnamed instruction is also part of it
        if the `donor` of its name is.
        """
        row, phase = jax.owner_of(name, False)
        is_scoped = row not in (NO_LAYER, OPTIMIZER)
        if jax.is_differentiated(name) or is_scoped:
            return None
        if not self._has_gradients:
            return OPTIMIZER if self._updates else None
        rows = (self._gradient_read(one) for one in (instruction, donor) if one is not None)
        return next(filter(None, rows), OPTIMIZER if phase is Phase.OPTIMIZER else None)

    def _gradient_read(self, instruction: Any) -> str | None:
        """The one layer whose gradient flows into an instruction, or the optimizer for several."""
        size = prod(_dimensions(instruction))

        def inputs(at: Any, same_size: bool) -> list[Any]:
            if at is not instruction and jax.is_differentiated(self._name(at)):
                return []
            operands = self._flow.operands(at)
            return [one for one in operands if not same_size or prod(_dimensions(one)) == size]

        for same_size in (True, False):
            upstream = [instruction, *walk(instruction, partial(inputs, same_size=same_size))]
            parts = (one for at in upstream for one in (at, *self._fused(at)))
            names = (text(one.metadata.op_name) for one in parts)
            own = (self._name(at) for at in upstream)
            rows = {jax.owner_of(each, False)[0] for each in own if jax.is_gradient(each)}
            rows = rows or {jax.owner_of(each, False)[0] for each in names if jax.is_gradient(each)}
            if rows:
                is_one = same_size and len(rows) == 1 and is_layer(min(rows))
                return min(rows) if is_one else OPTIMIZER
        return None

    @cached_property
    def _updates(self) -> bool:
        names = (text(one.metadata.op_name) for one in self._by_name.values())
        return any(jax.owner_of(name, False)[0] == OPTIMIZER for name in names)

    @cached_property
    def _has_gradients(self) -> bool:
        return any(jax.is_gradient(text(one.metadata.op_name)) for one in self._by_name.values())

    @cached_property
    def _by_kernel(self) -> dict[str, Any]:
        return {re.sub(r"\W", "_", text(name)): one for name, one in self._by_name.items()}

    def _results(self, fusion: Any) -> tuple[str, ...]:
        """The names of the ops behind each result of an instruction that has several."""
        bodies = (self._bodies.get(call, []) for call in fusion.calls)
        results = (one for body in bodies if body for one in self._flow.operands(body[-1]))
        return tuple(sorted({self._name(result) for result in results} - {""}))

    def _convolves(self, instruction: Any) -> bool:
        fused = (inner for call in instruction.calls for inner in self._bodies.get(call, []))
        return instruction.opcode not in CONTAINERS and any(
            one.opcode == "convolution" or "conv" in text(one.target).lower()
            for one in (instruction, *fused)
        )

    def _named(self, instruction: Any) -> Any:
        """The instruction if it has an op name, else the last named instruction fused into it."""
        if self._flow.only_passes_on(instruction):
            return None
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

    def _filter_gradient(self, gradient: Any) -> str | None:
        """Names an unnamed convolution after the forward convolution whose kernel has its shape."""
        if not self._convolves(gradient):
            return None
        size = _shape_key(gradient)
        candidates = {
            forward.name
            for forward in self._forward_convolutions
            if self._home[forward.name] == self._home[gradient.name]
            and size in map(_shape_key, self._flow.operands(forward))
        }
        if len(candidates) > 1:  # layers with equal kernels differ in the input that they read
            inputs = self._sources(gradient)
            sharing = {name for name in candidates if inputs & self._sources(self._by_name[name])}
            candidates = sharing or candidates
        nearby = (other.name for other in walk(gradient, self._flow.neighbours))
        nearest = min(candidates) if len(candidates) == 1 else None
        nearest = nearest or next((name for name in nearby if name in candidates), None)
        if nearest is None:
            return None
        scope = self._name(self._by_name[nearest]).rpartition("/")[0]
        if self._is_jax:
            return (
                f"jit()/transpose(jvp({'/'.join(jax.scopes_of(f'{scope}/'))}))/conv_general_dilated"
            )
        return f"gradient_tape/{scope}/{_FILTER_GRADIENT}"

    @cached_property
    def _forward_convolutions(self) -> list[Any]:
        return [
            instruction
            for instruction in self._by_name.values()
            if self._convolves(instruction)
            and (name := self._name(instruction))
            and phase_of(name, "") is Phase.FORWARD
        ]

    def _sources(self, instruction: Any) -> set[str]:
        """The ops that produced an instruction's operands, looking through unnamed instructions."""
        upstream = walk(
            instruction,
            lambda at: self._flow.operands(at) if at is instruction or not self._name(at) else [],
        )
        return {self._name(at) or at.name for at in upstream if self._name(at) or not at.operands}

    def _donor(self, instruction: Any) -> tuple[str, Any]:
        """Borrows a name for an unnamed instruction, such as a layout change or a copy.

        Returns the name and its owner: the nearest named consumer or, failing that, producer.
        """
        found: list[tuple[str, Any]] = []
        for edges in (self._flow.users, self._flow.operands):
            named = (
                (name, other)
                for other in walk(instruction, edges)
                if other.opcode not in CONTAINERS
                and (name := self._name(other) or self._filter_gradient(other))
            )
            found += islice(named, 1)
        # An instruction that only feeds the optimizer belongs to the gradient, not to the update.
        return min(
            found, key=lambda one: phase_of(one[0], "") is Phase.OPTIMIZER, default=("", None)
        )


def _dimensions(instruction: Any) -> list[int]:
    shape = instruction.shape  # cuDNN's calls give a tuple of the result and scratch space
    return list((shape.parts[0] if shape.parts else shape).dimensions)


def _shape_key(instruction: Any) -> list[int]:
    return sorted(size for size in _dimensions(instruction) if size != 1)
