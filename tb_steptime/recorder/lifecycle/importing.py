"""Installs the adapters' hooks in their frameworks' modules, without importing those modules."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable, Sequence

from ..base import active
from ..base.guard import let_through
from ..kit import seeds, witness
from ..kit.frames_like_importlib_bootstrap import Loader
from ..kit.patching import Adapter, Hooks, Installer


class ImportWatcher:
    """Runs installers on modules: now if they are loaded, or else as soon as they are."""

    def __init__(
        self,
        adapters: Sequence[Adapter],
        before_framework: Callable[[], None],
        after_framework: Callable[[], object],
    ) -> None:
        self._before_framework, self._after_framework = before_framework, after_framework
        self._adapters = {name: each for each in adapters for name in each.framework.packages}
        self._waiting: dict[str, list[tuple[Hooks, Installer]]] = defaultdict(list)
        trials = [seeds.HOOKS, *(each.trial for each in adapters)] if witness.current else []
        for hooks in [*filter(None, trials), *(one for each in adapters for one in each.hooks)]:
            for name, installer in hooks.installers:
                self._waiting[name].append((hooks, installer))
        for name in self._adapters:  # last, since each package is checked once fully hooked
            self._waiting[name] = self._waiting.pop(name, [])
        self._finding: set[str] = set()

    def start(self) -> None:
        sys.meta_path.insert(0, self)
        for name in list(self._waiting):
            if sys.modules.get(name) is not None:
                self._install(name, sys.modules[name])

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._waiting or name in self._finding:
            return None
        self._finding.add(name)  # another tool's finder may ask all the others too
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._finding.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = Loader(spec, self._before, self._install)  # type: ignore[assignment]
        return spec

    def _before(self, name: str) -> None:
        if name in self._adapters:
            self._before_framework()

    def _install(self, name: str, module: ModuleType) -> None:
        for hooks, installer in self._waiting.get(name, [])[:]:
            try:
                installer(module)
            except Exception as error:
                let_through(error)
                hooks.blow(error)
            self._waiting[name].remove((hooks, installer))  # the import may be tried again
        self._waiting.pop(name, None)
        if name in self._adapters:
            self._check(name, str(getattr(module, "__version__", "")))
            self._after_framework()

    def _check(self, package: str, version: str) -> None:
        adapter = self._adapters[package]
        active.versions[package] = version
        if not re.match(adapter.framework.packages[package], version):
            text = f"{package} {version} is unknown to the recorder, which may miss some of the run"
            active.cannot_record("steps", text)
        for hooks in adapter.hooks:
            hooks.check(f"{package} {version}")
