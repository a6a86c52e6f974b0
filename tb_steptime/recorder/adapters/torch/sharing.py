"""The facts that decide whether worker processes can read a `DataLoader`'s dataset.

The dataset is looked at when a pass begins and ends, and ever more rarely in between. A change
from the end of one pass to the start of the next reaches new workers; any other reaches none.
"""

from __future__ import annotations

import re
import sys
import weakref
from collections import Counter
from typing import Any

from ... import kit
from ...objects import holdings

_FREE_NS, _SHARE = kit.clock.SECOND // 20, 500  # beyond the first, looks take 1 part in 500
_ALWAYS = {"start": 2, "middle": 1, "end": 1}  # looks at each loader, whatever they cost
_MOST_DATASETS = 32
# The trainers give each loader a `worker_init_fn` that only seeds the global generators.
_SEEDS = re.compile(r"-packages.(transformers|lightning|lightning_fabric).")
_EVERY_ROW = ("SequentialSampler", "RandomSampler", "SubsetRandomSampler", "DistributedSampler")
_WRAPPERS = (
    "BatchSampler",
    "BatchSamplerShard",
    "SeedableRandomSampler",
    "_InfiniteConstantSampler",
)


def _samplers(loader: Any) -> list[Any]:
    found = [loader.batch_sampler if loader.batch_sampler is not None else loader.sampler]
    for each in found:
        held = holdings.attributes(each)
        inner = [held[key] for key in ("sampler", "batch_sampler") if held.get(key) is not None]
        found += inner[: 8 - len(found)]
    return found


def _setting(loader: Any) -> kit.Record:
    """How workers would be started, and what else the loader gives them."""
    processes = sys.modules["multiprocessing"]
    context = loader.multiprocessing_context or processes
    method = context.get_start_method(allow_none=True) or processes.get_all_start_methods()[0]
    samplers = [(type(each).__name__, holdings.attributes(each)) for each in _samplers(loader)]
    main = [frame for frame in kit.frames.user_frames() if frame.f_code.co_name == "<module>"]
    main = [frame for frame in main if frame.f_globals.get("__name__") == "__main__"]
    own = [name for name, _ in samplers if name not in (*_EVERY_ROW, *_WRAPPERS)]
    own += [name for name, held in samplers if held.get("replacement") or held.get("_num_samples")]
    sampling = holdings.Holdings(sampler=_samplers(loader)).facts if own else {}
    starts = kit.frames.code_of(loader.worker_init_fn)
    return {
        "start_method": method,
        "entry": f"{kit.frames.source(main[0].f_code.co_filename).file}:{main[0].f_lineno}"
        if main
        else None,
        "daemon": bool(processes.current_process().daemon),
        "picks_rows": own[0] if own else None,
        "steered_sampler": sampling.get("setter"),
        "shuffles": any("Random" in name for name, _ in samplers),
        "drops_rows": any(held.get("drop_last") is True for _, held in samplers),
        "init_fn": starts is not None and not _SEEDS.search(starts.co_filename),
    }


class Watch(kit.Notes):
    def __init__(self) -> None:
        self._began, self._spent = kit.clock.now(), 0
        self._told: set[tuple[str, str]] = set()
        self._looks: Counter[tuple[str, str]] = Counter()
        self._names: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        # For each loader and dataset: the last look, and whether a pass had just ended.
        self._last: dict[tuple[str, int], tuple[holdings.Holdings | None, bool]] = {}

    def pass_begins(self, recorder: kit.Recorder, loader: Any, iterator: Any, name: str) -> None:
        self._names[iterator] = name
        if (name, "start_method") not in self._told:
            with kit.guarded():
                self._tell(recorder, name, _setting(loader))
        self.look(recorder, iterator, "start")

    def look(self, recorder: kit.Recorder, iterator: Any, moment: str) -> None:
        """`moment` is the "start", "middle" or "end" of a pass."""
        start, name = kit.clock.now(), self._names.get(iterator)
        if name is None:
            return
        if moment == "end":
            self._tell(recorder, name, {"read_whole": True})
        key = name, id(iterator._dataset)
        before, had_ended = self._last.pop(key, (None, False))
        if len(self._last) >= _MOST_DATASETS:
            del self._last[next(iter(self._last))]
        self._last[key] = before, False
        is_dear = self._spent > _FREE_NS + (start - self._began) // _SHARE
        if is_dear and self._looks[name, moment] >= _ALWAYS[moment]:
            return
        self._looks[name, moment] += 1
        facts: kit.Record = {"unchecked": "dataset"}
        with recorder.own_work("setup"), kit.guarded():
            now = holdings.Holdings(dataset=iterator._dataset, collate_fn=iterator._collate_fn)
            self._last[key], facts = (now, moment == "end"), now.facts
            changed = now.changed_since(before) if before is not None else None
            facts.update({"looked": True} if before is not None else {})
            if changed:
                facts["between" if had_ended and moment == "start" else "during"] = changed
        self._tell(recorder, name, facts)
        self._spent += kit.clock.now() - start

    def _tell(self, recorder: kit.Recorder, name: str, facts: kit.Record) -> None:
        new = {key: value for key, value in facts.items() if (name, key) not in self._told}
        self._told.update((name, key) for key in new)
        if new:
            recorder.log.write("option", name="holdings", where=None, values={"of": name, **new})
