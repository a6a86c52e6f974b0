"""Predicts the peak of a step that ran out of memory: as it is, and with each cure.

The step's own statements are run again on fake tensors, as the process exits.
"""

from __future__ import annotations

import gc
import sys
from collections import Counter
from contextlib import ExitStack
from functools import partial
from typing import Any, Iterator, NamedTuple, Sequence

from .... import kit
from .. import compiles, paths, tensors, turns
from ..memory.census import Census, variables_of
from ..steps import Loop
from . import faking, replay
from .failure import MOST_OBJECTS, Failure
from .faking import Scale

_USABLE = 0.9  # of the memory, since an allocator wastes some, and kernels take scratch space
_NOTABLE, _LEAK = 0.05, 0.001  # of the peak
_MOST_LINES = 5


class Peak(NamedTuple):
    bytes: int
    growth: int
    """With each pass."""
    scale: Scale


def rehearse(failure: Failure, loop: Loop) -> kit.Record:
    """The record has as much as was done before any obstacle."""
    if compiles.has_run:
        return {"obstacle": "fake tensors can't show the memory of compiled code"}
    modules = [module for module, _ in paths.modules()]
    kinds = {
        type(one).__name__ for module in modules for one in (module, *module.parameters(False))
    }
    if kinds & {"DTensor", "FullyShardedDataParallel"} or any(k.startswith("FSDP") for k in kinds):
        return {"obstacle": "a sharded model can't run without the other ranks"}
    record: kit.Record = {}
    try:
        faking.prepare()
        with faking.harmless(record):
            step = replay.of(failure, loop.latest_call.learns)
            if step is None:
                return {"obstacle": "the error came from no model's call, backward pass or update"}
            _Rehearsal(failure, step, loop).fill(record)
    except Exception as error:
        kit.let_through(error)
        record["obstacle"] = f"the step does not run on fake tensors ({type(error).__name__})"
    return record


class _Rehearsal:
    def __init__(self, failure: Failure, step: replay.Replay, loop: Loop) -> None:
        self._torch, self._device, self._step = sys.modules["torch"], failure.device, step
        self._call, self._rows = loop.latest_call, loop.tally.rows
        facts = failure.record()
        self._kept = [
            one for one in failure.variables if one["kept"] and one["name"] in step.remade
        ]
        self._standing = self._count_standing(failure) + facts["bytes"] - failure.census.total
        self._passes = 0.0
        self._plain = self._run()
        # An evaluation ends with its loop. Of training, only the passes so far are known.
        so_far = sum(one["bytes"] for one in self._kept) / max(self._plain.growth, 1)
        self._passes = step.passes if step.passes and not step.trains else so_far + 2
        self._plain = self._plain._replace(bytes=self._with_growth(*self._plain[:2]))
        # Whatever seemed to be free, the step as it is has not fitted.
        self._room = _USABLE * min(facts["room_bytes"] or facts["bytes"], self._plain.bytes)

    def _count_standing(self, failure: Failure) -> int:
        """What is held throughout, and a rehearsal doesn't make."""
        census, step = Census(self._device, MOST_OBJECTS, has_graphs=True), self._step
        for frame, _ in failure.frames:
            if kit.frames.is_user_code(frame.f_code) or frame is step.frame:
                is_own = frame is step.frame or frame.f_locals is step.frame.f_globals
                for name, value in variables_of(frame).items():
                    if not (is_own and name in step.remade):
                        census.add_value(value)
            if frame is step.frame:
                break
        remade = ("gradients", "optimizer") if step.trains else ()
        return sum(one.size for one in census.blocks if one.kind not in remade)

    def _with_growth(self, peak: int, growth: int) -> int:
        return peak + round(growth * max(self._passes - 2, 0))

    def fill(self, record: kit.Record) -> None:
        step, plain = self._step, self._plain
        lines: Counter[str] = Counter()
        for (_, where), size in plain.scale.at_peak.items():
            lines.update({where: size} if where and size else {})
        record.update(first=step.first, last=step.last, trains=step.trains, cures=[])
        record.update(batch_size=self._rows or None, bytes=plain.bytes, growth_bytes=plain.growth)
        record.update(lines=dict(lines.most_common(_MOST_LINES)))
        finders = [self._without_gradients, self._keeping_less]
        finders += [] if self._is_endless(plain) else [self._checkpointed, self._in_parts]
        for find in finders:
            with kit.guarded():
                record["cures"] += [c for c in find() if c["bytes"] < (1 - _NOTABLE) * plain.bytes]

    def _is_endless(self, peak: Peak) -> bool:
        """Training that keeps more with each step runs out sooner or later."""
        return self._step.trains and peak.growth > _LEAK * peak.bytes

    def _cure(self, name: str, peak: Peak, **more: object) -> kit.Record:
        fits = peak.bytes <= self._room and not self._is_endless(peak)
        return {
            "name": name,
            "bytes": peak.bytes,
            "growth_bytes": peak.growth,
            "fits": fits,
            **more,
        }

    def _without_gradients(self) -> Iterator[kit.Record]:
        if not self._step.trains and self._call.has_grad:
            yield self._cure("no_grad", self._run(has_grad=False))

    def _keeping_less(self) -> Iterator[kit.Record]:
        if self._kept and self._plain.growth and any(one.collects for one in self._step.lines):
            facts = {"variable": self._kept[0]["name"], "where": self._kept[0]["where"]}
            detached = self._run(keeps="values")
            if detached.growth < 0.9 * self._plain.growth:
                used = {
                    name for one in self._step.lines if one.collects for name in one.code.co_names
                }
                given = self._step.variables
                made = sorted(
                    name
                    for name in used - {facts["variable"]}
                    if isinstance(given.get(name), self._torch.Tensor)
                )
                yield self._cure("detach", detached, tensors=made, **facts)
            if detached.growth > 0.1 * self._plain.growth:
                yield self._cure("keep_less", self._run(keeps="nothing"), **facts)

    def _checkpointed(self) -> Iterator[kit.Record]:
        """The fewest blocks that make it fit, or else all."""
        held: Counter[str] = Counter()
        blocks = {path: module for path, module in _blocks() if self._step.trains}
        for (row, _), size in self._plain.scale.at_peak.items():
            held.update({path: size for path in blocks if f"{row}/".startswith(f"{path}/")})
        ranked = [path for path, size in held.most_common() if size]
        if len(ranked) < 2:
            return
        saved, count = 0, 1  # one block's activations come back in the backward pass
        while count < len(ranked) and self._plain.bytes - saved > self._room:
            saved, count = saved + held[ranked[count]], count + 1
        for chosen in (ranked[:count], ranked):
            peak = self._run(blocks=[blocks[path] for path in chosen])
            if peak.bytes <= self._room or chosen == ranked:
                break
        modules = [one for path in chosen for one in blocks[path].modules()]
        yield self._cure(
            "checkpoint",
            peak,
            blocks=[path for path in blocks if path in chosen],
            variable=self._name_of(chosen[0].partition("/")[0]),
            more_flops=peak.scale.flops / max(self._plain.scale.flops, 1) - 1,
            more_bytes=peak.scale.allocated / max(self._plain.scale.allocated, 1) - 1,
            has_statistics=_has_statistics(modules),
        )

    def _name_of(self, path: str) -> str | None:
        """How the step's code can name a model."""
        model = paths.module_at(path)
        for name, value in self._step.variables.items():
            is_wrapper = type(value).__name__ == "DistributedDataParallel"
            if (value.module if is_wrapper else value) is model:
                return name + ".module" * is_wrapper
        return None

    def _in_parts(self) -> Iterator[kit.Record]:
        """The largest batch that fits, and divides this one."""
        rows, given = self._rows, self._step.inputs
        modules = [module for module, _ in paths.modules()]
        if not turns.optimizers and not all(vars(one).get("batch_first", True) for one in modules):
            return  # no step has been watched, to see which axis is the batch
        parts = [name for name in given if any(map(self._is_batch, tensors.inside(given[name], 3)))]
        sizes = [size for size in range(rows // 2, 0, -1) if rows % size == 0]
        while parts and sizes:
            size, peak = sizes[0], self._run(rows=sizes[0])
            each = max((self._plain.bytes - peak.bytes) / (rows - size), 1)
            fitting = size - (peak.bytes - self._room) / each
            sizes = [one for one in sizes[1:] if one <= max(fitting, 1)]
            if (
                peak.bytes <= self._room
                or not sizes
                or peak.bytes > (1 - _NOTABLE) * self._plain.bytes
            ):
                tensor = self._torch.Tensor
                plain = sorted(parts) if all(isinstance(given[n], tensor) for n in parts) else []
                facts = {"tensors": plain, "has_statistics": _has_statistics(modules)}
                yield self._cure("batch", peak, batch_size=size, **facts)
                return

    def _is_batch(self, tensor: Any) -> bool:
        is_weight = isinstance(tensor, self._torch.nn.Parameter)
        return tensor.ndim > 0 and tensor.shape[0] == self._rows and not is_weight

    def _run(
        self,
        has_grad: bool = True,
        keeps: str = "all",
        blocks: Sequence[Any] = (),
        rows: int | None = None,
    ) -> Peak:
        """Two passes, since the second has the optimizer's state and the first one's results."""
        checkpoint = sys.modules["torch.utils.checkpoint"].checkpoint
        step, scale, torch = self._step, Scale(self._device), self._torch
        with ExitStack() as stack:
            fake = stack.enter_context(faking.fake_world(scale))
            stack.enter_context(
                torch.set_grad_enabled(has_grad and (self._call.has_grad or step.trains))
            )
            for block in blocks:
                vars(block)["forward"] = partial(checkpoint, block.forward, use_reentrant=False)

            def part(tensor: Any) -> Any:
                return fake(tensor)[:rows] if self._is_batch(tensor) else fake(tensor)

            variables, levels = dict(step.variables), []
            inputs = {name: replay.mapped(one, part) for name, one in step.inputs.items()}
            for name in step.collected & variables.keys():
                variables[name] = replay.copied(variables[name], fake)
            for _ in range(2):
                variables.update(inputs)
                self._pass(variables, keeps, clears=rows is None)
                gc.collect()  # so that garbage doesn't pass for growth
                levels.append(scale.level)
        growth = max(levels[1] - levels[0], 0)
        if rows and not step.trains:  # the same examples are kept, in more passes
            growth = growth * self._rows // rows
        return Peak(self._with_growth(self._standing + scale.peak, growth), growth, scale)

    def _pass(self, variables: dict[str, Any], keeps: str, clears: bool) -> None:
        step, optimizers = self._step, list(turns.optimizers)
        is_due = step.trains
        for line in step.lines:
            if line.collects and keeps == "values":
                values = {
                    k: replay.mapped(variables[k], _detached, 0)
                    for k in line.code.co_names
                    if k in variables
                }
                self._execute(line, {**variables, **values})
            elif not (line.collects and keeps == "nothing") and (
                clears or "zero_grad" not in line.code.co_names
            ):
                self._execute(line, variables)
            if is_due and replay.BACKWARD & set(line.code.co_names):
                is_due = self._update(optimizers)
        if is_due:
            results = tensors.inside(variables.pop(replay.RESULT))
            with faking.watched():
                next(one for one in results if one.requires_grad).sum().backward()
            self._update(optimizers)
        for optimizer in optimizers if step.trains and step.clears and clears else ():
            optimizer.zero_grad()

    def _update(self, optimizers: list[Any]) -> bool:
        with faking.watched():
            for optimizer in optimizers:
                optimizer.step()
        return False

    def _execute(self, line: replay.Line, variables: dict[str, Any]) -> None:
        precision = None if self._step.sets_precision else self._call.precision
        is_cast = precision is not None and "backward" not in line.code.co_names
        try:
            with self._torch.autocast(self._device.type, precision, is_cast), faking.watched():
                exec(line.code, variables)
        except Exception as error:
            kit.let_through(error)
            if line.is_needed:
                raise


def _detached(tensor: Any) -> Any:
    return tensor.detach()


def _has_statistics(modules: list[Any]) -> bool:
    return any("BatchNorm" in type(module).__name__ and module.training for module in modules)


def _blocks() -> Iterator[tuple[str, Any]]:
    """The outermost members of a `ModuleList` or a `Sequential` that are made of layers."""
    nn = sys.modules["torch"].nn

    def inside(module: Any) -> Iterator[tuple[str, Any]]:
        is_list = isinstance(module, (nn.ModuleList, nn.Sequential)) and len(module) > 1
        for child in module.children():
            is_stage = isinstance(child, (nn.ModuleList, nn.Sequential)) and any(
                one._modules for one in child.children()
            )
            if is_list and child._modules and not is_stage:
                yield paths.path_of(child) or "", child
            else:
                yield from inside(child)

    for module, path in list(paths.modules()):
        if "/" not in path and module is paths.unwrapped(module):
            yield from inside(module)
