"""Hatch's build hook: bundles the frontend, so that neither the sdist nor a wheel needs Node."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        bundle_frontend(Path(self.root))


def bundle_frontend(root: Path) -> None:
    from_sdist = (root / "PKG-INFO").exists()
    if from_sdist and (root / "tb_steptime" / "static" / "index.js").exists():
        return
    npm = shutil.which("npm")
    if npm is None:
        raise RuntimeError("Building from a checkout needs Node.js 20 or later, with npm.")
    frontend = root / "frontend"
    if not (frontend / "node_modules").exists():
        subprocess.run([npm, "ci", "--no-audit", "--no-fund"], cwd=frontend, check=True)
    subprocess.run([npm, "run", "build"], cwd=frontend, check=True)
