"""XLA's compiled instructions, as the profiles of TensorFlow and JAX show them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..model import collectives

CONTAINERS = ("while", "call", "conditional")
"""The opcodes whose spans cover those of other instructions."""
COLLECTIVES = re.compile(collectives.XLA)
JAX_CALL = "PjitFunction("


def instruction_name(stats: Mapping[str, Any], kernel: str = "") -> str:
    """Returns the instruction's name.

    All the kernels of a CUDA graph report the graph as their instruction, so the kernel's own name
    is used: a fusion's kernel is named after the fusion.
    """
    own = str(stats["hlo_op"])
    return kernel if kernel and own.startswith("command_buffer") else own


def instruction(stats: Mapping[str, Any], kernel: str = "") -> tuple[str, str]:
    """Returns an instruction's name and opcode from its event. The module's HLO has more detail."""
    own = instruction_name(stats, kernel)
    if own == kernel != stats["hlo_op"]:
        return own, "NcclKernel" if own.startswith("nccl") else re.sub(r"_\d+$|[<(].*", "", own)
    scope = str(stats.get("name") or stats.get("tf_op") or "").partition(":")[0]
    return scope if "/" in scope else own, re.sub(r"[._]\d+|\.clone", "", own)
