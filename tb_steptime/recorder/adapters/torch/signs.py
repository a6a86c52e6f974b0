"""Stack frames that show what PyTorch, or a trainer on top of it, is doing."""

from __future__ import annotations

import linecache
import re
from types import FrameType

from ... import kit
from ...kit import Sign

_LIGHTNING = r"(lightning/(pytorch|fabric)|pytorch_lightning|lightning_fabric)/"

_CONVERTS = re.compile(r"\btorch\.(?:tensor|as_tensor|\w*Tensor)\((?:(\w+)[,)])?")


def converts(frame: FrameType) -> str | None:
    """Detects a line that builds tensors from lists of arrays, which PyTorch copies one by one."""
    names = _CONVERTS.findall(linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0))
    variables = kit.frames.variables(frame) if names else {}
    found = [_holds_arrays(variables.get(name)) for name in names]
    return ("arrays" if all(found) else "some arrays") if any(found) else None


def _holds_arrays(value: object) -> bool:
    is_list = isinstance(value, (list, tuple)) and len(value) > 1
    return is_list and type(value[0]).__name__ == "ndarray"  # type: ignore[index]


SIGNS = (
    Sign("summaries", r"torch/utils/tensorboard/|tensorboardX/"),
    Sign("summaries", _LIGHTNING + "loggers/"),
    Sign("progress", _LIGHTNING + "callbacks/progress/"),
    Sign("compiling", r"torch/_dynamo/convert_frame|torch/_inductor/compile_fx", encloses=True),
    Sign("iterator", r"torch/utils/data/dataloader", "__del__", encloses=True),
    Sign("input", r"torch/utils/data/dataloader", "__next__|__iter__", encloses=True),
    Sign("checking", r"torch/fx/traceback", "format_stack"),
    Sign("backward", r"torch/autograd/graph", "_engine_run_backward", encloses=True),
    Sign("forward", r"torch/nn/modules/module", "_call_impl", encloses=True),
    Sign("forward", r"torch/_dynamo/eval_frame", "compile_wrapper", encloses=True),
    Sign("updating", r"torch/(optim/(?!lr_scheduler)|nn/utils/clip_grad)", r"(?!__init__).*"),
    Sign("metrics", r"torchmetrics/"),
    Sign("building", r"torch/(nn|optim)/", "__init__|_apply"),
    Sign("loop", _LIGHTNING + r"|transformers/trainer"),
)
LOOPS = {"evaluation_loop": "eval", "_evaluation_step": "eval", "_predict_step": "predict"}
