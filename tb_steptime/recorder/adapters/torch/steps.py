"""Infers the steps of any PyTorch loop from its model calls, backward passes and optimizer updates.

A training step runs from a model's call to the optimizer's update. It includes all the batches that
one update accumulates, and all the optimizers that take turns on one batch. Any other step consists
of the calls made on one batch. Such a step *rests* after each call, since nothing signals its end.

An evaluation may begin while gradients are pending. The micro-batches before it are then a step of
the kind `accumulate`, and their examples count towards the training step that makes the update.

Most training steps begin with the same model and end with the same update as the previous one. The
other calls in such a *routine* step need not be inspected.

Of a step that accumulates gradients, only the last micro-batch and the update are traced. The step
before it tells which micro-batch will be the last.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ... import kit
from . import devices, gate
from .inputs import Tally
from .turns import Turns, optimizers

_PRELUDE_NS = 300_000  # a shorter gap between a fetch and the model's call is `zero_grad` and `to`
_SAME_BATCH_NS = 5_000_000  # a longer pause between two model calls separates two steps
_PATIENCE, _PATIENCE_AFTER_AN_UPDATE = 64, 4096  # backward passes before assuming manual updates


class Called(NamedTuple):
    """How a model was called."""

    learns: bool = True
    has_grad: bool = True
    precision: Any = None
    """The dtype of autocast, if that was on."""


class Loop(kit.Notes):
    """The state of one recording's loop. Only the training thread calls it."""

    depth = 0
    """The nesting depth of the model calls in progress."""
    in_backward = False
    updates = closures = 0
    """The nesting depth of `optimizer.step` calls, and of those that have a closure."""
    title = ""
    """The name of all steps, while a trainer fits a model."""
    opener = 0
    """The id of the model that began the last step, if that step ended with a single update."""
    routine: kit.Step | None = None
    """The open step, if it is a routine step."""
    all_updates = 0
    updates_in_backward = False
    latest_call = Called()

    def __init__(self) -> None:
        self.tally = Tally()
        self._step: kit.Step | None = None
        # State of the open step:
        self._models: dict[int, bool] = {}  # by id: whether its first call kept gradients
        self._helpers: set[int] = set()  # those that it called without gradients
        self._updated: list[int] = []
        self._backwards = 0
        self._learns = False  # a backward pass or an update is still to come
        self._count = 0  # how many steps it counts as, once it is complete
        self._micro_batches = 1
        self._accumulated = False  # the latest micro-batch has had its backward pass
        self._takes_turns = False  # a backward pass followed an update
        self._is_spent = False  # no backward pass since the last update
        # State of the whole run:
        self._expected = 1  # micro-batches
        self._rounds: dict[int, int] = {}  # by optimizer: how often one step calls it, if not once
        self._last_updated: list[int] = []  # by the step that has just ended
        self._trained: dict[int, bool] = {}  # by id: whether it was in training mode
        self._modes: dict[int, bool] = {}  # the same, for its latest call with gradients
        self._leaders: set[int] = set()  # models that begin training steps without gradients
        self._turns = Turns()
        self._patience, self._is_manual = _PATIENCE, False
        self._fetched = self._is_unseen = False
        self._usual = 0, 0  # the id of the optimizer that ends a routine step, and its program
        self._trains = ""  # the name of the last step, if it trained
        self._inferred: list[int] = []  # the first models of the latest steps, if none trained
        self._pending = 0  # micro-batches of `accumulate` steps since the last update

    def expect_change(self) -> None:
        """Called for a new optimizer, after which steps may follow a different pattern."""
        self.opener, self._usual = 0, (0, 0)

    def _own(self, recorder: kit.Recorder) -> kit.Step | None:
        """Our open step, or None if a save or a library's own hooks have ended it meanwhile."""
        if self._step is not None and recorder.state.open_step() is not self._step:
            self._step = None
        return self._step

    def _begin(self, recorder: kit.Recorder, kind: str, name: str) -> kit.Step | None:
        idle = recorder.state.idle_since
        may_trace = self._expected == 1 or kind != "train"
        step = self._step = recorder.steps.begin(kind, self.title or name, None, may_trace)
        if step is not None:
            self._reset()
            if self._fetched and step.start - idle < _PRELUDE_NS:
                step.backdate(idle)
            self._fetched = False
        return step

    def _reset(self) -> None:
        self._models, self._updated, self._last_updated = {}, [], []
        self._backwards, self._count, self._micro_batches, self._helpers = 0, 0, 1, set()
        self._learns = self._accumulated = self._takes_turns = self._is_spent = False

    def _end(self, step: kit.Step) -> None:
        self._step, self.opener = None, 0
        if not self._backwards and not self._updated:
            step.kind = self._inference()
        elif self._accumulated and self._learns and self.all_updates and not self._count:
            step.kind, self._pending = "accumulate", self._pending + self._micro_batches
            self.tally.carry_over(step)
        else:
            if self._count:
                self._expected = 1 if self._takes_turns else self._micro_batches + self._pending
                self._pending = 0
                self._last_updated = self._updated if self._backwards else []
            if self._count == len(self._updated) == self._expected == 1 and not self.tally.varies:
                self.opener = next(iter(self._models), 0)
                self._usual = self._updated[0], step.program
        self._trains = step.name if step.kind == "train" else ""
        self._inferred = [] if self._trains else [*self._inferred[-1:], next(iter(self._models), 0)]
        step.end(step.paused_at, count=self._count or 1)

    def begin_routine(self, recorder: kit.Recorder, call: kit.Call) -> kit.Step | None:
        """Begins a step when `opener` is called with gradients.

        Returns it only if it is routine.
        """
        if self._step is not None or not recorder.state.is_training_thread():
            return None
        is_switched = call.args[0].training != self._trained.get(self.opener)
        if is_switched or (self.tally.acting and self.tally.acts(self.opener, call)):
            return None
        step = self._begin(recorder, "train", self._trains)
        if step is None or step.traced:
            return None
        self._models[self.opener] = self._learns = True
        self.routine = step
        self.tally.count_routine(step, self.opener, call)
        return step

    def is_routine_backward(self) -> bool:
        """Counts the first backward pass of a routine step. Returns False for any other pass."""
        if self.routine is None or self._backwards:
            return False
        self._backwards = 1
        self.tally.after_backward()
        return True

    def leave_routine(self) -> None:
        if self.routine is not None:
            gate.set_open(True)
            self.routine = None

    def is_routine_update(self, optimizer: Any) -> bool:
        return self.routine is not None and id(optimizer) == self._usual[0] and not self.updates

    def end_routine(self) -> None:
        step, self._step = self.routine, None
        if step is not None:
            self.all_updates += 1
            self._last_updated = [self._usual[0]] if self._backwards else []
            step.runs(self._usual[1])
            step.end()

    def before_model(
        self,
        recorder: kit.Recorder,
        key: int,
        name: str,
        has_grad: bool,
        is_training: bool,
        call: kit.Call | None = None,
    ) -> None:
        eval_mode = not is_training and self._trained.get(key, False)
        learns = key in self._trained or (is_training and bool(optimizers))
        learns = learns and has_grad and not (eval_mode or (call and self.tally.acts(key, call)))
        self._place_call(recorder, key, name, learns, is_training)
        self.latest_call = Called(learns, has_grad, devices.autocast_dtype())
        if has_grad:
            self._modes[key] = is_training
        if self._step is not None:
            self._models.setdefault(key, has_grad)
        step = recorder.state.open_step()  # also one of Keras', or of a `step()` block
        if step is not None and call is not None:
            self.tally.count(step, key, call, has_grad, eval_mode)

    def _place_call(
        self, recorder: kit.Recorder, key: int, name: str, learns: bool, is_training: bool
    ) -> None:
        """Makes a model's call a part of the open step, or the start of a new one."""
        step = self._own(recorder)
        is_unusual = self._accumulated and not (learns or self.updates or key in self._helpers)
        if step is not None and is_unusual and self._expected > 1 and not self._updated:
            self._end(step)
            step = None
        if step is not None and step.paused_at is not None:
            if self._count:  # it took fewer rounds than the last step
                goes_on = False
            elif self._updated:  # another optimizer is still to come
                goes_on = learns or is_training
            else:
                is_soon = _is_soon(step, _PRELUDE_NS if learns else _SAME_BATCH_NS)
                goes_on = is_soon and not self._backwards and key not in self._models
                if learns and self._inferred == [next(iter(self._models), 0)] * 2:
                    goes_on = False  # the last batch of an evaluation, and no teacher's call
            if goes_on:
                step.resume()
            else:
                self._end(step)
                step = None
        if step is None:
            kind = "train" if learns or key in self._leaders else self._inference()
            if self._begin(recorder, kind, name) is None:
                return
        elif self._accumulated and key == next(iter(self._models), None):
            self._trace_if_last(recorder, step)
            self._micro_batches, self._accumulated = self._micro_batches + 1, False
            if step.traced:
                step.contents.traced_micro_batches += 1
                step.contents.micro_batches = self._micro_batches
        if not learns:
            self._helpers.add(key)
        self._learns = self._learns or learns

    def _trace_if_last(self, recorder: kit.Recorder, step: kit.Step) -> None:
        """Begins a trace that is due, if the next micro-batch is expected to be the last."""
        is_last = self._accumulated and self._pending + self._micro_batches + 1 == self._expected
        if (
            is_last
            and not step.traced
            and not self.updates
            and recorder.tracing.trace_the_rest(step)
        ):
            step.contents.traced_micro_batches = 0

    @property
    def awaits_update(self) -> bool:
        return self._accumulated

    def end_if_over(self, recorder: kit.Recorder) -> bool:
        """Ends a step that has rested for long, unless another optimizer is still to come."""
        step = self._own(recorder)
        if step is None or step.paused_at is None or (self._updated and not self._count):
            return False
        self._end(step)
        return True

    def before_other_module(self, recorder: kit.Recorder) -> None:
        """Called before a loss or a metric, which may resume a step but never begins one."""
        step = self._own(recorder)
        if step is None or step.paused_at is None or self._backwards or self._updated:
            return
        if _is_soon(step):
            step.resume()

    def after_call(self) -> None:
        step = self._step
        if step is None or self.depth or self.updates or step.paused_at is not None:
            return
        if self._count:
            self._end(step)
        elif not self._learns:
            if not self._backwards and not self._updated:
                step.kind = self._inference()
            step.rest()

    def before_backward(self, recorder: kit.Recorder, accumulates: bool = True) -> None:
        if accumulates:
            self.leave_routine()  # it has several micro-batches after all
            self.tally.after_backward()
        step = self._own(recorder)
        by_hand = self._backwards and not self._updated
        if step is not None and step.paused_at and (by_hand or self._count):
            self._end(step)
            step = None
        if step is None:
            step = self._begin_unseen(recorder)
            if step is None:
                return
        step.resume()
        step.kind = "train"
        if not self._backwards:
            self._trained.update((key, self._modes[key]) for key, on in self._models.items() if on)
            for key, has_grad in list(self._models.items())[:1]:
                if not has_grad:
                    self._leaders.add(key)
        self._backwards += 1
        self._accumulated = accumulates and not self.updates and not self._updated
        self._takes_turns, self._is_spent = bool(self._updated), False
        if self._backwards >= self._patience:
            self._is_manual = True
        self._learns = bool(optimizers) and not self._is_manual

    def after_backward(self) -> None:
        if self.updates_in_backward and self._step is not None and not self._updated:
            self._count = 1
        self.updates_in_backward = False
        self.after_call()

    def _begin_unseen(self, recorder: kit.Recorder) -> kit.Step | None:
        """Begins a step whose forward pass called no module.

        It is too late to trace such a step.
        """
        since, follows, self._is_unseen = recorder.state.idle_since, self._is_unseen, True
        if not recorder.state.is_free():
            return None
        step = recorder.steps.begin("train", "backward", may_trace=False)
        if step is None:
            return None
        if follows:  # the time before the first such step is setup
            step.backdate(since)
            text = "steps that call no `nn.Module` are timed from the step or batch before them"
            kit.cannot_record("layers", f"{text}, and are not traced", aloud=False)
        self._step = step
        self._reset()
        return step

    def continues_update(self, recorder: kit.Recorder, optimizer: Any) -> bool:
        """Whether this call belongs to the step that has just ended. If so, the next awaits it.

        ZeRO, for one, calls the optimizer once for each group of parameters.
        """
        key = id(optimizer)
        if self._own(recorder) is not None or key not in self._last_updated:
            return False
        self._last_updated.append(key)
        self._rounds[key] = self._last_updated.count(key)
        self.all_updates += 1
        self.expect_change()
        return True

    def before_update(self, recorder: kit.Recorder, optimizer: Any, has_closure: bool) -> None:
        step = self._own(recorder)
        if has_closure and step is not None and step.paused_at and not self._updated:
            self._end(step)
            step = None
        if step is None:
            name = type(optimizer).__name__
            step = self._begin(recorder, "train", name)
            if step is None:
                return
        elif has_closure:  # Lightning runs the last micro-batch in it
            self._trace_if_last(recorder, step)
        step.resume()
        step.kind = "train"
        if not step.program:
            step.runs(self._turns.program(recorder, optimizer))

    def after_update(self, optimizer: Any) -> None:
        self.all_updates += 1
        self.tally.after_update()
        if self._step is None:
            return
        key, updated = id(optimizer), self._updated
        is_repeat = key in updated and not self._is_spent
        updated.append(key)
        self._is_spent = bool(self._backwards)
        self._patience, self._is_manual, self._learns = _PATIENCE_AFTER_AN_UPDATE, False, False
        self._count = self._turns.count(optimizer, updated, is_repeat, self._count)
        if updated.count(key) < self._rounds.get(key, 1) and not self.depth and not self.updates:
            self._step.rest()
        self.after_call()

    def before_fetch(self, recorder: kit.Recorder, begins_pass: bool) -> None:
        """Ends the open step before a fetch, unless the step is accumulating gradients."""
        step = self._step and self._own(recorder)
        if step is not None and not self.depth and not self.updates:
            if not self._models and not self._backwards and not self._updated:
                if begins_pass:
                    self.drop()
            elif begins_pass or step.paused_at is not None or not self._backwards:
                self._end(step)
            else:
                self._trace_if_last(recorder, step)
        self._fetched, self._last_updated = True, []

    def after_fetch(self, recorder: kit.Recorder) -> None:
        """On a GPU, begins a traced step early, to include the batch's copy to the device."""
        is_between = self._step is None and self._trains and self._expected == 1
        if is_between and recorder.tracing.is_due("train"):
            self._begin(recorder, "train", self._trains)

    def examples(self) -> int | None:
        """The number of examples in the open step so far."""
        return self.tally.examples or None

    def _inference(self) -> str:
        return "eval" if optimizers or self._trained else "predict"

    def drop(self) -> None:
        """Discards the open step, as after a call has raised."""
        step, self._step = self._step, None
        if step is not None:
            step.discard()


def _is_soon(step: kit.Step, least: int = _PRELUDE_NS) -> bool:
    """Whether a call made now is soon enough to be for the same batch as the resting step."""
    paused = step.paused_at or 0
    return kit.clock.now() - paused < min(max(paused - step.start, least), _SAME_BATCH_NS)
