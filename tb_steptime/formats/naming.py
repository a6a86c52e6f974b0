"""How each producer spells an op in the name and the arguments of a span."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..model.ops import EAGER
from ..model.trace import Op, Producer
from .chrome.events import Event

_NODE_AND_TYPE = re.compile(r"([A-Za-z0-9._][^:\s#]*):([A-Za-z_]\w*)(?:$|[#@ :])")
_EAGER_OP = re.compile(r"EagerLocalExecute: (?!__)(\w+)$")
_TORCH_OPS = frozenset({"cpu_op", "Operator"})
_TORCH_KERNELS = frozenset({"kernel", "Kernel"})
_TORCH_COPIES = frozenset({"gpu_memcpy", "gpu_memset", "Memcpy", "Memset"})


def stage_path(name: str) -> str:
    """The stage of an iterator's span, without the numbers of interleaved inputs; else empty."""
    return re.sub(r"\[\d+\]|#.*", "", name) if name.startswith("Iterator::") else ""


def session_op(device: str, node: str, op_type: str, inputs: tuple[str, ...] = ()) -> Op:
    """A node of StepStats. Its type is in its label on a device, and in its name elsewhere."""
    if stage := stage_path(node):
        return Op(stage, stage=stage)
    op_type = re.split("[#@ ]", op_type)[0]
    if op_type in ("", "unknown"):
        if found := _NODE_AND_TYPE.match(node):
            node, op_type = found.groups()
        elif "/host:" in device:
            return Op(node)
        else:
            op_type = node if node == "RecvTensor" or node.startswith("MEM") else "unknown"
    if "/memcpy" in device and not op_type.lower().startswith("mem"):
        op_type = "Memcpy"
    return Op(node, op_type, inputs)


def profiler_op(name: str, stats: Mapping[str, Any], on_stream: bool) -> Op:
    """An event of TensorFlow 2's profiler, from an XPlane or from its JSON."""
    name = str(stats.get("long_name") or stats.get("long name") or name)
    if on_stream:
        return _kernel(name, stats)
    if stage := stage_path(name):
        return Op(str(stats.get("name") or stage.rpartition("::")[2]), stage=stage)
    if found := _NODE_AND_TYPE.match(name):
        return Op(found[1], found[2], shapes=str(stats.get("shape") or ""))
    if found := _EAGER_OP.match(name):
        return Op(EAGER + found[1], found[1])
    if name == "steptime.layer":
        return Op(str(stats.get("path")), layer=str(stats.get("path")))
    if "hlo_op" in stats and not name.startswith("end: "):
        return _instruction(str(stats["hlo_op"]), stats)
    return Op(name)


def _kernel(name: str, stats: Mapping[str, Any]) -> Op:
    if copy := re.match(r"(?i)mem(cpy|set)\w*", name):
        return Op(name, copy[0])
    if "hlo_op" in stats:
        return _instruction(str(stats["hlo_op"]), stats)
    for text in (stats.get("tf_op"), stats.get("annotation"), stats.get("level 0"), name):
        # Annotations chain from the outermost call to the op itself.
        for link in reversed(str(text or "").split("::")):
            if found := _NODE_AND_TYPE.match(link):
                return Op(found[1], found[2], shapes=str(stats.get("shape") or ""))
    return Op(name, "unknown")


def _instruction(instruction: str, stats: Mapping[str, Any]) -> Op:
    """An HLO instruction as far as its event tells; `hlo` knows more if the module is there."""
    scope = str(stats.get("name") or stats.get("tf_op") or "").partition(":")[0]
    return Op(scope if "/" in scope else instruction, re.sub(r"[._]\d+|\.clone", "", instruction))


def json_op(
    producer: Producer, device: str, thread: str, event: Event, args: Mapping[str, Any]
) -> Op:
    """A span of a Chrome trace."""
    name = event.name or ""
    if producer == "session":
        inputs: list[str] = []
        while (value := args.get(f"input{len(inputs)}")) is not None:
            inputs.append(str(value))
        node, op_type = str(args.get("name", name)), str(args.get("op", name))
        return session_op(device, node, op_type, tuple(inputs))
    if "layer" in args and "op" in args:  # as our own merge writes a profile's ops
        inferred = bool(args.get("inferred"))
        return Op(str(args.get("node", name)), str(args["op"]), inferred=inferred)
    if producer == "profiler":
        on_stream = device.startswith("/device:") and thread.startswith(("Stream", "XLA Ops"))
        return profiler_op(name, args, on_stream)
    if producer == "torch":
        return _torch_op(name, str(event.cat), args)
    return Op(name, name or "unknown")


def _torch_op(name: str, category: str, args: Mapping[str, Any]) -> Op:
    if name.startswith("nn.Module: "):
        return Op(name, layer=name.removeprefix("nn.Module: "))
    if name.startswith("enumerate(DataLoader)"):
        return Op(name, "IteratorGetNext")
    if category in _TORCH_COPIES:
        return Op(name, "Memcpy")
    if category in _TORCH_KERNELS:
        return Op(name, "nccl:kernel" if name.startswith("nccl") else "unknown")
    if category not in _TORCH_OPS or name.startswith(("ProfilerStep#", "Optimizer.")):
        return Op(name)
    shapes = args.get("Input Dims") or args.get("Input dims") or ""
    return Op(name, name.rpartition(": ")[2], shapes=str(shapes))
