"""Attributes ops to losses and metrics."""

from __future__ import annotations

from functools import partial

from ... import kit
from .homes import KERAS_2, KERAS_3, TRAINER

HOOKS = kit.Hooks("Keras' losses and metrics", "layers")


def _on_call(row: str, call: kit.Call) -> kit.Running:
    outer = kit.current_owner()
    if outer is None:
        with kit.owning(kit.Owner(row)):
            yield


HOOKS.optional(
    partial(_on_call, kit.LOSS),
    f"{TRAINER}.compute_loss",
    f"{KERAS_3}.losses.loss:Loss.__call__",
    f"{KERAS_2}.(losses:Loss|engine.compile_utils:LossesContainer).__call__",
    only_if=kit.owners_matter,
)
HOOKS.optional(
    partial(_on_call, kit.METRICS),
    f"{TRAINER}.compute_metrics",
    f"{KERAS_3}.metrics.reduction_metrics:Mean(|MetricWrapper).(update_state|result)",
    f"{KERAS_2}.engine.training:Model.compute_metrics",
    f"{KERAS_2}.engine.compile_utils:MetricsContainer.update_state",
    f"{KERAS_2}.metrics(|.base_metric):Metric.__call__",
    only_if=kit.owners_matter,
)
