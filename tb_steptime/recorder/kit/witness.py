"""What a trial of `fix --verify` notes of a training process, and where it stops it.

Unlike a recording, a trial changes the run: it seeds it, and ends it early. Adapters tell `current`
what they see, and it keeps what belongs to training steps.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import threading
import time
from collections import Counter, deque
from contextlib import contextmanager
from typing import Any, Callable, Iterable, Iterator

from .. import session
from ..base import clock, process
from ..base.guard import guarded
from ..timing.step import Step
from ..timing.steps import Steps
from . import arrays

VARIABLE = "TB_STEPTIME_TRIAL"
"""Holds a `Witness`'s arguments as JSON."""

_MOST_HELD = 16 << 20  # values of batches that wait to be hashed
_WEIGHTS, _WEIGHT_VALUES, _MODELS = 128, 128, 4
_RESULTS_A_STEP, _RESULT_VALUES = 8, 16


class Witness:
    """Args:
    folder: Gets `PID.began` at the first update, `PID.json` after the last, and `PID.stopped`.
    updates: It stops at the next one.
    start: When the command started, in nanoseconds since 1970.
    """

    def __init__(self, folder: str, updates: int, start: int) -> None:
        self._path, self._limit = os.path.join(folder, str(os.getpid())), updates
        self._start, self._own = start, 0
        self.updates = 0
        self._due, self._has_stepped, self.is_busy = 1, False, False
        self._pending: list[tuple[str, int, list[Any]]] = []
        self._batches: deque[tuple[str, int, list[Any]]] = deque()
        self._held = 0
        self._rows: dict[str, list[Any]] = {}
        self._loss: tuple[Any, int] | None = None
        self._losses: list[tuple[int, Any, int]] = []
        self._models: dict[object, Callable[[], Iterable[Any]]] = {}
        self._early: list[list[float]] | None = None
        self._weights: dict[int, list[list[float]]] = {}
        self._times: dict[int, float] = {}
        self._results: dict[str, list[float]] = {}
        self._counts: Counter[int] = Counter()
        self._evaluated: set[int] = set()
        self._last_step = start, 0
        """When it ended, and the CPU time until then."""

    @contextmanager
    def own_work(self) -> Iterator[None]:
        """Leaves the block out of the script's time. An error in it loses only what it notes."""
        start, was_busy, self.is_busy = clock.now(), self.is_busy, True
        try:
            with guarded():
                yield
        finally:
            self.is_busy = was_busy
            self._own += 0 if was_busy else clock.now() - start

    def batch(self, source: str, batch: Any) -> None:
        """`source` is "read" for what an iterator gives, and "fed" for a step's arguments."""
        with self.own_work():
            parts = [each for each in arrays.leaves(batch) if arrays.shape_of(each)]
            rows = arrays.shape_of(max(parts, key=arrays.size_of))[0]
            parts = [each for each in parts if arrays.shape_of(each)[0] == rows]
            held = [arrays.held(each, rows, arrays.ROW_VALUES) for each in parts]
            self._pending.append((source, rows, held))
            self._held += sum(map(arrays.size_of, held))
            del self._pending[:-256]  # a pass over the data in which nothing trains

    def loss(self, outputs: Any, mean_of: int = 1) -> None:
        """Takes the first number in a step's outputs. It may be a mean since an epoch began."""
        if self._loss is None:
            with self.own_work():
                floats = filter(arrays.is_float, arrays.leaves(outputs))
                for leaf in (each for each in floats if not arrays.shape_of(each)):
                    self._loss = arrays.held(leaf, 1, 1), mean_of
                    break

    def model(self, key: object, weights: Callable[[], Iterable[Any]]) -> None:
        """Says how to read the weights of a model that is being trained."""
        self._models.pop(key, None)
        self._models[key] = weights
        if len(self._models) > _MODELS:
            del self._models[next(iter(self._models))]

    def weights_before(self, weights: Callable[[], Iterable[Any]]) -> None:
        """For weights that a step is given, and may consume."""
        if self._early is None and self.updates + 1 >= self._due:
            self._early = self._sample([weights])

    def result(self, value: Any) -> None:
        """Notes what an evaluation or a prediction returns to the script."""
        if self._counts[self.updates] < _RESULTS_A_STEP:
            with self.own_work():
                parts = [arrays.values(each, 1, _RESULT_VALUES)[0] for each in arrays.leaves(value)]
                numbers = [float(number) for part in parts for number in part][:_RESULT_VALUES]
                if numbers:
                    self._counts[self.updates] += 1
                    self._results[f"{self.updates}:{self._counts[self.updates]}"] = numbers

    def stepped(self, step: Step) -> None:
        self._has_stepped |= step.kind != "init"
        if step.kind == "train":
            self._trained(step)
        elif step.kind not in ("input", "accumulate"):
            has_read = step.kind in ("eval", "predict")
            self._pending = [one for one in self._pending if one[0] == "read" and not has_read]
            self._loss = self._early = None
            if step.kind == "eval":
                self._evaluated.add(self.updates)
        self._last_step = clock.now(), time.process_time_ns()

    def _trained(self, step: Step) -> None:
        if self.updates >= self._limit:
            self._stop(step.start)
        if not self.updates:
            open(f"{self._path}.began", "w").close()
        self.updates += step.count
        self._batches += self._pending
        if self._loss is not None:
            self._losses.append((self.updates, *self._loss))
        self._pending, self._loss = [], None
        if self._held > _MOST_HELD:
            self._hash(keep=2)  # the device may not have made the latest yet
        if self.updates >= self._due:
            models = list(self._models.values())[::-1]
            self._weights[self.updates] = self._early or self._sample(models)
            self._times[self.updates] = self._seconds(clock.now())
            marks = (1 << self.updates.bit_length(), self._limit // 2, self._limit)
            self._due = min(mark for mark in marks if mark > self.updates)
        self._early = None

    def _seconds(self, until: int) -> float:
        return (until - self._start - self._own) / clock.SECOND

    def _sample(self, models: list[Callable[[], Iterable[Any]]]) -> list[list[float]]:
        found: list[Any] = []
        with self.own_work():
            found = [each for model in models for each in model() if arrays.is_float(each)]
        found = found[:_WEIGHTS]
        with guarded():  # the wait for the device is the script's time
            arrays.values(min(found, key=arrays.size_of), 1, 1)
        with self.own_work():
            return [arrays.values(each, 1, _WEIGHT_VALUES)[0].tolist() for each in found]
        return []

    def _hash(self, keep: int) -> None:
        with self.own_work():
            while len(self._batches) > keep:
                source, rows, parts = self._batches.popleft()
                self._rows.setdefault(source, []).extend(arrays.row_hashes(parts, rows).tolist())
            self._held = 0

    def _each_loss(self) -> dict[int, float]:
        losses, total, last = {}, 0.0, 0
        for update, leaf, count in self._losses:
            with guarded():
                mean = float(arrays.values(leaf, 1, 1)[0, 0])
                total, last = (total, last) if count > last else (0.0, 0)
                losses[update] = (mean * count - total) / (count - last)
                total, last = mean * count, count
        return losses

    def importing(self, load: Callable[..., Any]) -> Callable[..., Any]:
        """Leaves out the imports before the first step, whose time varies from run to run."""
        depth = threading.local()

        def timed(*args: Any) -> Any:
            is_main = threading.current_thread() is threading.main_thread()
            if vars(depth) or self._has_stepped or self.is_busy or not is_main:
                return load(*args)
            depth.start = clock.now()
            try:
                return load(*args)
            finally:
                spent = clock.now() - vars(depth).pop("start")
                self._own += 0 if self._has_stepped else spent

        return timed

    def _stop(self, end: int) -> None:
        """Waits to be killed, since the other ranks would fail if this one left first."""
        for recorder in session.recorders.values():
            recorder.writer.close(clean=True, wanted=True)
        self.write(end, is_whole=False)
        open(f"{self._path}.stopped", "w").close()
        while True:
            time.sleep(60)

    def write(self, end: int, is_whole: bool = True) -> None:
        import resource

        if not self.updates:
            return
        seconds, (stepped, cpu) = self._seconds(end), self._last_step
        idle = end - stepped - (time.process_time_ns() - cpu) if is_whole else 0
        self._hash(keep=0)
        seen = {
            "rank": process.task(),
            "updates": self.updates,
            "is_whole": is_whole,
            "end": end,
            "seconds": seconds,
            "idle_ns": max(idle, 0),
            "times": self._times,
            "rows": self._rows,
            "losses": self._each_loss(),
            "weights": self._weights,
            "results": self._results,
            "evaluated": sorted(self._evaluated),
            "peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10,
        }
        with open(f"{self._path}.part", "w") as file:
            file.write(json.dumps(seen))
        os.replace(file.name, f"{self._path}.json")


current: Any = None
"""This process's `Witness`, in a trial. Only then are the hooks that use it installed."""


def start() -> None:
    """Starts watching if this is a trial; also in a forked child."""
    global current
    if VARIABLE in os.environ:
        is_first, current = current is None, Witness(**json.loads(os.environ[VARIABLE]))
        Steps.witness = current.stepped
        if is_first:
            machinery = vars(importlib)["_bootstrap"]
            machinery._find_and_load = current.importing(machinery._find_and_load)


def finish() -> None:
    if current is not None:
        current.write(clock.now())


def is_watching() -> bool:
    """The `only_if` of a trial's hooks."""
    return not current.is_busy and not sys.is_finalizing()
