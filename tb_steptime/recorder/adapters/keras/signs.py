"""Stack frames that show what Keras is doing."""

from __future__ import annotations

from ...kit import Sign

_KERAS = r"((tf_)?keras|tensorflow(_core)?/python/keras)/(src/)?"

SIGNS = (
    Sign("summaries", _KERAS + r"callbacks(/tensorboard\w*|_v1)?\.py", r"_log_\w+|_write_\w+"),
    Sign("summaries", _KERAS + r"callbacks/tensorboard"),
    Sign("progress", _KERAS + r"(utils/progbar|callbacks/progbar_logger)"),
    Sign("progress", _KERAS + r"utils/generic_utils", "update"),
    Sign(
        "iterator",
        _KERAS + r"(trainers/(data_adapters/|epoch_iterator)|engine/data_adapter)",
        r"__init__|get_data_\w+|get_tf_dataset|_get_iterator|reset|_truncate_execution_to_epoch",
    ),
    Sign("iterator", _KERAS + r"backend/\w+/trainer", "__init__|_get_iterator"),
    Sign("compiling", _KERAS + "backend", "_make_callable"),
    Sign("reading", _KERAS + r"datasets/|keras_preprocessing/"),
    Sign("slicing", _KERAS, r"_?slice_arrays|train_validation_split"),
    Sign("converting", _KERAS + "engine/training_utils", r"standardize_input_data"),
    Sign("input", _KERAS + r"(utils/data_utils|trainers/data_adapters/)"),
    Sign(
        "metrics", _KERAS, r"reset_metrics|_?get_metrics_result\w*|_validate_and_get_metrics_result"
    ),
    Sign("metrics", _KERAS, r"pythonify_logs|sync_to_numpy_or_python_type"),
    Sign("building", _KERAS, r"build|compile|symbolic_call|\w*_symbolic_build|_make_\w+_function"),
    Sign("building", _KERAS, r"_functional_construction_call|get_session|clear_session"),
    Sign("building", _KERAS + r"(layers|models|engine|applications|optimizers)", "__init__"),
    Sign("building", _KERAS + r"\w+/sequential", "add"),
    Sign("building", _KERAS + "applications/|keras_applications/"),
    Sign("eager", _KERAS + r"(layers/|engine/base_layer|optimizers/|losses|metrics|ops/)"),
    Sign("callbacks", _KERAS + "callbacks"),
    Sign("loop", _KERAS + r"(backend/\w+/trainer|trainers/|engine/(training|data_adapter))"),
)
LOOPS = {
    **dict.fromkeys(("evaluate", "evaluate_generator", "test_loop"), "eval"),
    **dict.fromkeys(("predict", "predict_generator"), "predict"),
}
