"""Whether the recorded facts show that several processes or threads can read a dataset."""

from __future__ import annotations

import ast

from ..edits import calls, effects, origins, scopes
from ..edits.script import Opener, Refusal, Script, walk
from ..model.records import Plain

Facts = dict[str, Plain]

UNKNOWN = "the log doesn't show what the dataset holds; record the run again"
_FOR_ANY = {
    "handle": "`{}` holds an open file or connection, which workers would share; open it in each "
    "worker instead",
    "opaque": "`{}` holds a native object, which may not work in several workers",
    "unchecked": "`{}` holds too much to check",
    "writes": "reading an example sets `{}`, which workers would not see from each other",
}
_FOR_PROCESSES = {
    **_FOR_ANY,
    "generator": "`{}` is a random generator, so each worker would draw the same numbers; seed it "
    "in a `worker_init_fn`",
    "device": "`{}` uses an accelerator, which workers can't; keep the examples on the CPU",
    "trained": "`{}` is trained, and workers would have a stale copy",
    "runtime": "the dataset calls `{}`, whose threads don't survive in a worker",
    "during": "`{}` changes while the data is read, and workers would each have their own copy",
    "steered_sampler": "`{}` steers the sampler, which workers would run ahead of",
    "iterable": "the same line also loads an `IterableDataset`, whose rows workers would repeat",
    "daemon": "the training process is a daemon, which can't start workers",
}
_FOR_FIRST_WORKERS = {
    "asks_for_worker": "`{}` calls `get_worker_info`, so it would act differently in a worker",
    "init_fn": "the loader's `worker_init_fn` has never run",
}
_FOR_OTHER_SEEDS = {
    "picks_rows": "the seeds would shift, so `{}` would pick other rows",
    "leaves_rows": "the seeds would shift, so each shuffled epoch would leave out other rows",
}
_FOR_PERSISTENCE = {
    "between": "`{}` changes between epochs, which persistent workers would not see",
    "setter": "`{}` can change the dataset, which persistent workers would not see",
    "init_fn": "the loader's `worker_init_fn` would run once, and no longer in each epoch",
    **_FOR_OTHER_SEEDS,
}
_DOUBTS = ("opaque", "unchecked", "runtime", "setter", *_FOR_OTHER_SEEDS)
_AT_IMPORT = effects.READS - {"open", "to", "cuda"} | effects.listed("""
    Compose Normalize Resize ToTensor getLogger device manual_seed seed set_num_threads
    filterwarnings ArgumentParser add_argument parse_args getenv
""")


def _first(known: Facts, reasons: dict[str, str]) -> str | None:
    return next((text.format(known[key]) for key, text in reasons.items() if known.get(key)), None)


def for_trial(known: Facts | None) -> Facts:
    """The facts, without those that only leave a doubt, which a trial can settle."""
    unknown: Facts = {"looked": True, "start_method": None}
    return unknown | {key: one for key, one in (known or {}).items() if key not in _DOUBTS}


def against_threads(known: Facts | None) -> str | None:
    if known is None or not known.get("looked"):
        return UNKNOWN
    return _first(known, {**_FOR_ANY, "generator": "threads would share the generator `{}`"})


def against_workers(known: Facts | None, has_workers: bool) -> str | None:
    if known is None or not known.keys() & {"looked", "unchecked"} or "start_method" not in known:
        return UNKNOWN
    reasons = dict(_FOR_PROCESSES)
    if not has_workers:
        reasons |= _FOR_FIRST_WORKERS
        if known["start_method"] != "fork":
            reasons["unpicklable"] = "`{}` can't be pickled, which workers need on this system"
        if known.get("draws"):
            reasons |= _FOR_OTHER_SEEDS
    return _first(known, reasons)


def against_persistence(known: Facts | None) -> str | None:
    return against_workers(known, True) or _first(known or {}, _FOR_PERSISTENCE)


def check_importable(open_: Opener, known: Facts) -> None:
    """A worker that is not forked imports the main script again, and must find the same there."""
    if known.get("start_method") == "fork":
        return
    script, line = open_(str(known.get("entry") or ""))
    why = "workers import the script again on this system"
    guards = [each for each in script.tree.body if scopes.is_main_guard(each)]
    guarded = {n for each in guards for n in range(each.lineno, (each.end_lineno or 0) + 1)}
    if line not in guarded:
        raise Refusal(f"{why}, so training must be under `if __name__ == '__main__':`")
    kinds = (ast.ClassDef, ast.FunctionDef)
    for node in walk(guards):
        if isinstance(node, kinds):
            raise Refusal(f"{why}, and would not define `{node.name}`")
    at_import = (n for n in script.tree.body if n not in guards and not isinstance(n, kinds))
    for call in walk(at_import, ast.Call):
        if calls.name_of(call) not in _AT_IMPORT:
            raise Refusal(f"{why}, so each would run line {call.lineno}")
    for name in str(known.get("globals") or "").split():
        if not _is_same_on_import(script, name, guarded):
            raise Refusal(f"{why}, and might not get the same `{name}`")


def _is_same_on_import(script: Script, name: str, guarded: set[int]) -> bool:
    outside = [each for each in script.tree.body if each.lineno not in guarded]
    made = [each for each in outside if getattr(each, "name", None) == name]
    made += [
        each
        for each in outside
        if isinstance(each, ast.Import | ast.ImportFrom | ast.Assign) and name in scopes.bound(each)
    ]
    if len(made) != 1 or any(name in each.names for each in script.nodes(ast.Global)):
        return False
    if not isinstance(made[0], ast.Assign):
        return True
    is_once = scopes.is_bound_once(script, name) and name not in scopes.mutated(script.tree)
    return is_once and (
        origins.is_literal(made[0].value) or calls.name_of(made[0].value) == "Compose"
    )
