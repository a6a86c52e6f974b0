"""Attributes ops to losses and metrics."""

from __future__ import annotations

from functools import partial

from ... import kit
from .homes import KERAS_3, keras_2

HOOKS = kit.Hooks("Keras' losses and metrics", "layers")


def _trainer(method: str) -> list[str]:
    return [f"{KERAS_3}.trainers.trainer:{name}.{method}" for name in ("Trainer", "BaseTrainer")]


def _on_call(row: str, call: kit.Call) -> kit.Running:
    outer = kit.current_owner()
    if outer is None:
        with kit.owning(kit.Owner(row)):
            yield


HOOKS.add(
    partial(_on_call, kit.LOSS),
    *_trainer("compute_loss"),
    f"{KERAS_3}.losses.loss:Loss.__call__",
    *keras_2("losses:Loss.__call__", "engine.compile_utils:LossesContainer.__call__"),
    only_if=kit.owners_matter,
    needed=False,
)
HOOKS.add(
    partial(_on_call, kit.METRICS),
    *_trainer("compute_metrics"),
    *(
        f"{KERAS_3}.metrics.reduction_metrics:{name}.{method}"
        for name in ("Mean", "MeanMetricWrapper")
        for method in ("update_state", "result")
    ),
    *keras_2(
        "engine.training:Model.compute_metrics",
        "engine.compile_utils:MetricsContainer.update_state",
        "metrics:Metric.__call__",
        "metrics.base_metric:Metric.__call__",
    ),
    only_if=kit.owners_matter,
    needed=False,
)
