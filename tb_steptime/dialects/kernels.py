"""What a GPU kernel does, by its own name. It serves where no op says so."""

from __future__ import annotations

import re

from msgspec.structs import replace

from ..model import collectives
from ..model.ops import Phase
from ..model.trace import Op
from .flops import UNKNOWN

UNTYPED = "unknown"
_PRODUCTS = ("attention", "convolution", "matrix product")
_KINDS = (
    ("elementwise", r"^triton_poi_"),  # a fused kernel is also named after its neighbours
    ("reduction", r"^triton_(red|per)_"),
    ("communication", rf"{collectives.KERNELS}|all_?(reduce|gather)|cross_device_reduce"),
    ("attention", r"attention|attn|flash_(fwd|bwd)|fmha|sdpa"),
    ("convolution", r"conv(?!ert)|[dw]grad|fprop|winograd|igemm"),
    ("matrix product", r"gem[mv]|matmul|cublas|cutlass|nvjet|^Cijk_|xmma|^triton_tem_|marlin"),
    ("copy", r"copy|mem(cpy|set)|transpose|n(chw|hwc)To|_cache"),
    ("normalization", r"norm|softmax|::bn_"),
    ("reduction", r"reduce|scan|sort|topk"),
    ("elementwise", r"elementwise|pointwise|multi_tensor|rotary|[gr]elu|silu|fusion|eigen"),
)


def by_own_name(op: Op) -> Op:
    """A kernel of no known kind keeps its name, without arguments, as its type.

    The forward phase is only what an op gets for lack of another, so it needs a layer to stay.
    """
    name = op.kernel or op.name
    kind = next((kind for kind, sign in _KINDS if re.search(sign, name, re.IGNORECASE)), None)
    has_owner = op.layer or (op.scoped and op.kernel)
    return replace(
        op,
        type=kind or re.sub(r"^void |\(anonymous namespace\)|[<(].*", "", name) or "kernel",
        category="communication" if kind == "communication" else op.category,
        phase=Phase.NONE if op.phase is Phase.FORWARD and not has_owner else op.phase,
        flops=op.flops or UNKNOWN * (kind in _PRODUCTS),
    )
