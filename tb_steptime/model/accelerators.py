"""The peak FLOP/s that accelerators' makers publish, for dense matrix products."""

from __future__ import annotations

import re
from typing import NamedTuple


class Accelerator(NamedTuple):
    pattern: str
    """For the name that the driver gives."""
    float32: float | None
    tf32: float | None
    half: float
    """In TFLOP/s. `half` is float16 or bfloat16."""
    source: str


_NVIDIA = "NVIDIA's {} datasheet".format
_TPU = "Google Cloud's TPU documentation"
# The first match counts.
ACCELERATORS = (
    Accelerator(r"V100-SXM", 15.7, None, 125, _NVIDIA("V100")),
    Accelerator(r"V100-PCIE", 14, None, 112, _NVIDIA("V100")),
    Accelerator(r"\bT4$", 8.1, None, 65, _NVIDIA("T4")),
    Accelerator(r"\bA100\b", 19.5, 156, 312, _NVIDIA("A100")),
    Accelerator(r"\bA10$", 31.2, 62.5, 125, _NVIDIA("A10")),
    Accelerator(r"\bL4$", 30.3, 60, 121, _NVIDIA("L4")),
    Accelerator(r"\bL40S$", 91.6, 183, 362, _NVIDIA("L40S")),
    Accelerator(r"\bH100 PCIe", 51, 378, 756, _NVIDIA("H100")),
    Accelerator(r"\bH[12]00 NVL", 60, 417.5, 835.5, _NVIDIA("H100 and H200")),
    Accelerator(r"\bH[12]00\b", 67, 494.5, 989.5, _NVIDIA("H100 and H200")),
    Accelerator(r"\bB200\b", 75, 1125, 2250, _NVIDIA("HGX B200")),
    Accelerator(r"\bMI300X\b", 163.4, 653.7, 1307.4, "AMD's MI300X datasheet"),
    Accelerator(r"TPU v4$", None, None, 275, _TPU),
    Accelerator(r"TPU v5(e| lite)", None, None, 197, _TPU),
    Accelerator(r"TPU v5p?$", None, None, 459, _TPU),
    Accelerator(r"TPU v6(e| lite)", None, None, 918, _TPU),
)


def published_peak(name: str, dtype: str, has_tf32: bool) -> tuple[float, str, str] | None:
    """The FLOP/s, the arithmetic that they are for, and their source. A MIG slice has none."""
    found = next((one for one in ACCELERATORS if re.search(one.pattern, name)), None)
    if found is None or "MIG" in name:
        return None
    if dtype == "float32" and has_tf32 and found.tf32:
        return found.tf32 * 1e12, "TF32", found.source
    is_half = dtype == "float16" or (dtype == "bfloat16" and (found.tf32 or not found.float32))
    peak = found.half if is_half else found.float32 if dtype == "float32" else None
    return (peak * 1e12, dtype, found.source) if peak else None
