"""The model that one call of `fit` trains, and its batch size."""

from __future__ import annotations

from typing import Any

from ... import kit
from ...objects import callbacks, holdings
from . import arguments, tensors

_DEFAULT_BATCH_SIZE = 32


class Fit:
    """One call of `fit`.

    It may begin before the recording does, if a callback starts the recording.
    """

    def __init__(self, call: kit.Call) -> None:
        self._model, self._start, self._where = call.args[0], kit.clock.now(), kit.frames.where()
        self._batch_size, self._callers = _batch_size(call), kit.frames.callers()
        self._facts = arguments.of_fit(call)
        with kit.guarded():
            _note_dependents(call)
        self.recorder: kit.Recorder | None = None
        self.program = 0
        self.loop: kit.Loop | None = None
        self.has_stepped = False

    def open(self, recorder: kit.Recorder) -> None:
        """Called at the start of each epoch, when the model's train function exists."""
        if recorder is self.recorder:
            return
        model, self.recorder = self._model, recorder
        function = getattr(model, "train_function", None)
        self.program = recorder.programs.number(model if function is None else function)
        strategy = getattr(model, "distribute_strategy", None)
        replicas = int(getattr(strategy, "num_replicas_in_sync", 1))
        self.loop = kit.Loop(self._batch_size, replicas, _steps_per_call(model))
        recorder.programs.begin_fit(
            self._start,
            where=self._where,
            model=str(model.name),
            program=self.program,
            batch_size=self._batch_size,
            callers=self._callers,
            **self._facts,
        )

    def close(self) -> None:
        if self.recorder is not None:
            parameters = None
            with kit.guarded():  # counting would build a model that is not built yet
                parameters = int(self._model.count_params()) if self._model.built else None
            self.recorder.programs.end_fit(parameters)


def _note_dependents(call: kit.Call) -> None:
    """Records what a patch to the call's callbacks, or to its `Sequence`, would have to respect."""
    given = arguments.given(call)
    listed = given.get("callbacks")
    if listed is None or isinstance(listed, (list, tuple)):
        callbacks.note(listed or ())
    data = given["x"]
    if any(base.__name__ in ("PyDataset", "Sequence") for base in type(data).__mro__[1:]):
        name = type(data).__name__
        if name not in kit.option_values("holdings", "of"):
            facts = holdings.Holdings(dataset=data).facts
            kit.note_option("holdings", None, of=name, looked=True, **facts)


def _steps_per_call(model: Any) -> int:
    value: Any = vars(model).get("steps_per_execution", vars(model).get("_steps_per_execution"))
    with kit.guarded(AttributeError, NotImplementedError):  # a variable, in Keras 2
        value = value.numpy()
    return int(value) if hasattr(value, "__index__") else 1


def _batch_size(call: kit.Call) -> int | None:
    """The batch size, or None if it could only be read from the batches, as with a generator."""
    with kit.guarded():  # Keras is about to report the bad arguments
        given = arguments.given(call)
        data = given["x"]
        arrays = tensors.leaves(data) or ([data] if hasattr(data, "iloc") else [])
        if arrays:
            rows = int(len(arrays[0]) * (1 - (given.get("validation_split") or 0)))
            if given.get("batch_size") is None and given.get("steps_per_epoch"):
                return -(-rows // int(given["steps_per_epoch"]))
            return min(int(given.get("batch_size") or _DEFAULT_BATCH_SIZE), rows)
        stated = vars(data).get("batch_size")  # an attribute of Keras' own iterators
        return stated if isinstance(stated, int) else kit.backend().datasets.batch_size(data)
    return None
