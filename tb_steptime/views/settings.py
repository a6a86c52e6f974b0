"""How two runs were set up differently, as far as both logs tell."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from ..analysis.steps import stats
from ..model import records
from ..remedies.facts import threads_of
from ..store.run import Run

_FACTS = ("holdings", "callbacks", "validation_hook", "kept_graphs", "eager_step", "hydra")
_NAMED = ("threads", "gpu")
_NOTES = ("of", "by_user", "called", "loss")  # what a patch needs to know of an option
_LOADERS = {"workers": "num_workers", "persistent": "persistent_workers", "pinned": "pin_memory"}


class Difference(Struct, frozen=True):
    name: str
    base: str
    new: str


def differences(base: Run, new: Run) -> list[Difference]:
    before, after = _settings(base), _settings(new)

    def is_known(name: str) -> bool:
        """An option is missing if no line set it; anything else, if it was not recorded."""
        is_option = name.startswith("`") and base.recorded and new.recorded
        return is_option or (name in before and name in after)

    return [
        Difference(name, before.get(name, "not set"), after.get(name, "not set"))
        for name in before | after
        if before.get(name) != after.get(name) and is_known(name)
    ]


def _settings(run: Run) -> dict[str, str]:
    found: dict[str, set[str]] = defaultdict(set)
    for name, value in _each(run):
        if value is not None:
            found[name].add(str(value))
    return {name: " and ".join(sorted(values)) for name, values in found.items()}


def _each(run: Run) -> Iterator[tuple[str, object]]:
    options = run.records(records.Option)
    for package, version in records.framework_versions(run.records(records.Frameworks)).items():
        yield f"version of {package}", version
    for process in run.records(records.Process):
        yield from (("version of Python", process.python), ("cores", process.cores))
    yield "threads", threads_of(run).values.get("count")
    if run.recorded:
        gpus = [one.values.get("model") for one in options if one.name == "gpu"]
        yield from (("model of GPU", name) for name in gpus)
        is_used = any(one.device_bytes for one in run.records(records.Sample))
        yield "device", "GPU" if gpus or is_used or run.windows["device_busy"].sum() else "CPU"
        yield "ranks", len({one.host for one in run.processes if one.is_rank}) or 1
    yield "batch size", stats(run).batch_size
    for loader in run.records(records.Loader):
        for field, keyword in _LOADERS.items():
            yield f"the loader's `{keyword}`", getattr(loader, field)
    for fit in run.records(records.FitBegin):
        yield from ((f"`{key}` of `fit`", value) for key, value in fit.options.items())
    for option in (one for one in options if one.name not in _FACTS + _NAMED):
        values = {key: value for key, value in option.values.items() if key not in _NOTES}
        yield from ((f"`{key}` of `{option.name}`", value) for key, value in values.items())
        if all(value is None for value in values.values()):
            yield f"`{option.name}`", option.values.get("of") or "on"
