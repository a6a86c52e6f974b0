"""Records the TensorFlow options that a fix may have to change."""

from __future__ import annotations

import sys
from typing import Any

from ... import kit
from .backend import GRAPHS
from .functions import POLYMORPHIC

HOOKS = kit.Hooks("TensorFlow's options", "steps")

_PYTHON = "tensorflow.python"


def _on_eagerly(call: kit.Call) -> None:
    kit.note_option("run_functions_eagerly", on=bool(call.argument(0, "run_eagerly")))


def _on_threads(call: kit.Call) -> kit.Running:
    yield
    if call.argument(0, "num_threads"):
        kit.note_threads(call.argument(0, "num_threads"))


def _on_session(call: kit.Call) -> None:
    count = getattr(call.argument(3, "config"), "intra_op_parallelism_threads", 0)
    if count:
        kit.note_threads(count)


def _on_optimizer(call: kit.Call) -> None:
    kit.note_option("optimizer", of=type(call.args[0]).__name__)


def _on_summary(call: kit.Call) -> None:
    """TensorFlow 1 puts each summary op into the collections that `merge_all` reads."""
    op: Any = getattr(call.argument(0, "val"), "op", None)
    if op is not None and call.argument(1, "collections") is None:
        kit.note_option("summary", op=str(op.type))


def _on_map_fn(call: kit.Call) -> kit.Running:
    """AutoGraph hides the user's frame, but an op remembers the line that it came from."""
    yield
    for tensor in sys.modules[f"{_PYTHON}.util.nest"].flatten(call.result)[:1]:
        if not GRAPHS.is_eager() and hasattr(tensor, "op"):
            for file, line, *_ in reversed([tuple(frame) for frame in tensor.op.traceback]):
                name, is_users, is_plumbing = kit.frames.source(file)
                if is_users:
                    kit.note_option("map_fn", f"{name}:{line}")
                is_tensorflows = is_plumbing or name.startswith("tensorflow")
                if is_users or not is_tensorflows or "keras" in name:
                    break


def describe_argument(value: Any) -> str:
    """Describes an argument by the properties that would make `tf.function` retrace."""
    if isinstance(value, (list, tuple, dict)):
        items = list(value.values() if isinstance(value, dict) else value)[:8]
        return ", ".join(sorted({describe_argument(item) for item in items}))
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"tensor {value.shape}"
    if value is None or isinstance(value, (bool, int, float)):
        return f"value {value}"
    return f"value {hash(value) % 997}" if isinstance(value, str) else f"object {id(value):x}"


def note_eager_step() -> None:
    """Records the user's function that is about to take an eager step, and its arguments."""
    frame = next(kit.frames.user_frames(), None)
    if frame is not None:
        code, held = frame.f_code, frame.f_locals
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        kit.note_option(
            "eager_step",
            function=kit.frames.name_of(code),
            defined=kit.frames.definition(code),
            **{f"argument {name}": describe_argument(held.get(name)) for name in names},
        )


HOOKS.optional(_on_eagerly, f"{_PYTHON}.eager.def_function:run_functions_eagerly")
HOOKS.optional(
    _on_eagerly, f"{POLYMORPHIC}.(eager_function_run|polymorphic_function):run_functions_eagerly"
)
HOOKS.optional(_on_threads, f"{_PYTHON}.framework.config:set_intra_op_parallelism_threads")
HOOKS.optional(_on_session, f"{_PYTHON}.client.session:Session.__init__")
HOOKS.optional(_on_map_fn, f"{_PYTHON}.ops.map_fn:map_fn")
HOOKS.optional(_on_optimizer, f"{_PYTHON}.training.adam:AdamOptimizer.__init__")
HOOKS.optional(_on_summary, f"{_PYTHON}.ops.summary_op_util:collect")
