"""Parsing ops from the spans that Kineto and the recorder write."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from ....dialects.flops import UNKNOWN, flops_of
from ....dialects.kernels import UNTYPED
from ....model import collectives
from ....model.ops import Category, Phase
from ....model.trace import Op

STEP_MARKERS = ("ProfilerStep#", "steptime.step#")
BYTES, CLOSURE = "steptime.bytes", "steptime.closure"
"""The recorder's spans: the size of a layer's output, in older logs; an optimizer's closure."""
FREED = "steptime.freed"
"""The recorder's mark as a block is freed that is older than the trace."""
LINE = "steptime.line"
"""The recorder's mark at the start of each of the user's lines."""
OTHER_THREADS = "(on other threads)"
"""The recorder's row for a model whose layers run on threads that the profiler does not see."""
SHARDING = "FSDP::"
COMPILED = "compiled region"
ON_DEVICE = (UNTYPED, "Memcpy", "nccl:kernel")
"""The types that `kineto_op` gives to what ran on an accelerator."""
NODE = "autograd::engine::evaluate_function: "
OP_ARGUMENTS = ("Input Dims", "Input dims", "Concrete Inputs", collectives.GROUP)
"""The arguments that `kineto_op` reads."""

_LAYER = "steptime.layer#"
_OPS = ("cpu_op", "Operator")
_KERNELS = ("kernel", "Kernel")
_COPIES = ("gpu_memcpy", "gpu_memset", "Memcpy", "Memset")
_COMMUNICATION = re.compile(r"nccl:|gloo:|c10d::|record_param_comms|Horovod|FSDP::")
_NUMBERED = re.compile(r"^((?:cpp|triton)_\w+)_\d+$")
_COMPILED = ("CompiledFunction", "Torch-Compiled Region", "## Call CompiledFxGraph")


def _op(name: str, op_type: str, category: Category = "compute", **more: Any) -> Op:
    """Makes an op. `TorchLinks` sets its phase and layer later, from the surrounding spans."""
    category = "communication" if _COMMUNICATION.match(op_type) else category
    return Op(name, op_type, category=category, phase=Phase.FORWARD, **more)


def _recorders_op(name: str) -> Op:
    if name.startswith(_LAYER):
        phase, _, path = unquote(name.removeprefix(_LAYER)).partition("#")
        return Op(path, layer=path, phase=Phase.noted(phase))
    parts = name.split("#")
    if name.startswith(STEP_MARKERS):
        return Op(" ".join(parts[1:3]))
    if parts[0] == FREED and len(parts) == 4:
        return Op(FREED, inputs=tuple(parts[1:3]), layer=unquote(parts[3]), phase=Phase.FORWARD)
    if parts[0] == LINE:
        return Op(LINE, where=unquote("".join(parts[1:2])))
    return Op(parts[0], shapes="".join(parts[1:2]))


def kineto_op(name: str, category: object, args: Mapping[str, Any]) -> Op:
    if name.startswith("steptime."):
        return _recorders_op(name)
    if name.startswith("nn.Module: "):
        return Op(name, layer=name.removeprefix("nn.Module: "))
    if name.startswith("enumerate(DataLoader)"):
        return _op(name, "DataLoader", "input")
    if category in _COPIES:
        return _op(name, "Memcpy", "copy")
    if category in _KERNELS:
        if not re.match(collectives.KERNELS, name):
            return _op(name, UNTYPED)
        key = collectives.GROUP
        return _op(name, "nccl:kernel", inputs=(f"{key}: {args[key]}",) if key in args else ())
    if name.startswith(SHARDING) and category == "user_annotation":
        return _op(name, name.partition(" ")[0])
    if name.removeprefix(NODE).startswith(_COMPILED) and category in _OPS:
        return _op(name, COMPILED)
    is_op = category in _OPS or (category == "user_annotation" and name.startswith("gloo:"))
    if not is_op or name.startswith((*STEP_MARKERS, "Optimizer.")):
        return Op(name)
    shapes = args.get("Input Dims") or args.get("Input dims") or ""
    flops = flops_of(name, shapes, options=args.get("Concrete Inputs")) if shapes else 0
    flops = UNKNOWN if name.startswith("triton_tem") else flops  # a product that Inductor wrote
    return _op(
        name, _NUMBERED.sub(r"\1", name.rpartition(": ")[2]), shapes=str(shapes), flops=flops
    )


def is_layer_call(op: Op) -> bool:
    """Whether `op` is the recorder's span around a layer's work."""
    return bool(op.layer and not op.type and op.phase)
