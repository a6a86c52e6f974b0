"""Stack frames that show what PyTorch, or a trainer on top of it, is doing."""

from __future__ import annotations

from ...kit import Sign

_LIGHTNING = r"(lightning/(pytorch|fabric)|pytorch_lightning|lightning_fabric)/"
_CONNECTOR = _LIGHTNING + "trainer/connectors/logger_connector/"

SIGNS = (
    Sign("summaries", r"torch/utils/tensorboard/|tensorboardX/"),
    Sign("summaries", _LIGHTNING + "loggers/"),
    Sign("summaries", _CONNECTOR, r"log_\w*metrics|update_\w+_metrics"),
    Sign("summaries", _LIGHTNING + r"callbacks/\w+_monitor\.py"),
    Sign("summaries", _LIGHTNING + r"fabric\.py", "log|log_dict"),
    Sign("summaries", r"transformers/trainer\.py|accelerate/(accelerator|tracking)", "log"),
    Sign("progress", r"transformers/utils/notebook"),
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
    Sign("metrics", _CONNECTOR),
    Sign("metrics", _LIGHTNING + r"core/module\.py", "log|log_dict"),
    Sign("building", r"torch/(nn|optim)/", "__init__|_apply"),
    Sign("loop", _LIGHTNING + r"|transformers/trainer"),
)
LOOPS = {"evaluation_loop": "eval", "_evaluation_step": "eval", "_predict_step": "predict"}
