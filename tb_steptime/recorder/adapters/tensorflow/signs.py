"""Stack frames that show what TensorFlow is doing."""

from __future__ import annotations

from types import FrameType

from ...kit import Sign, list_contents, locals_of

_PYTHON = r"tensorflow(_core)?/python/"
_FUNCTIONS = _PYTHON + r"eager/(polymorphic_function/|(def_)?function)"


def _converts_list(frame: FrameType) -> str | None:
    return list_contents(locals_of(frame).get("value"))


def _feeds_list(frame: FrameType) -> str | None:
    caller = frame.f_back
    feeds = locals_of(caller) if caller and caller.f_code.co_name == "_run" else {}
    return list_contents(feeds.get("subfeed_val"))


SIGNS = (
    Sign("summaries", r"tensorboard/(plugins|summary)/"),
    Sign("summaries", _PYTHON + r"(ops/summary_ops_v2|summary/(writer/|tb_summary))"),
    Sign("iterator", _PYTHON + r"data/ops/\w*iterator_ops", r"__init__|_create_iterator|__del__"),
    Sign("iterator", _PYTHON + "distribute/input_lib", r"__init__|__iter__"),
    Sign("tracing", _PYTHON + "framework/func_graph", "func_graph_from_py_func", encloses=True),
    Sign("tracing", _FUNCTIONS, r"_initialize|_create_(concrete|graph)_function", encloses=True),
    Sign("compiling", _PYTHON + "client/session", r"_extend_graph|_make_callable_from_options"),
    Sign(
        "converting", _PYTHON + "framework/constant_op", "convert_to_eager_tensor", _converts_list
    ),
    Sign("converting", r"numpy/core/", "asarray", _feeds_list),
    Sign("input", _PYTHON + r"(data/ops/\w*iterator_ops|distribute/input_lib)"),
    Sign("building", _PYTHON + "framework/op_def_library"),
    Sign("building", _PYTHON + "framework/ops", r"create_op|_create_op_internal|as_graph_def"),
    Sign(
        "building", _PYTHON + r"(ops/gradients|training/optimizer|data/ops/(dataset_ops|\w+_op)\.)"
    ),
    Sign("ops", _FUNCTIONS, r"_call|_call_flat"),
    Sign("ops", _PYTHON + "client/session", r"run|_run|__call__"),
    Sign("loop", _PYTHON + "training/monitored_session|tensorflow_estimator/"),
    Sign("eager", _PYTHON + r"(eager/(backprop|execute|imperative_grad|tape)|ops/)"),
    Sign("eager", _PYTHON + r"framework/(ops|constant_op|tensor|override_binary_operator)\."),
)
