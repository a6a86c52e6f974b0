"""The entry point. TensorBoard stops if importing this fails, so it imports next to nothing."""

from __future__ import annotations

import logging
import shlex
from argparse import ArgumentParser

from tensorboard.plugins import base_plugin

from .. import old_python


class StepTimeLoader(base_plugin.TBLoader):  # type: ignore[misc]
    def define_flags(self, parser: ArgumentParser) -> None:
        parser.add_argument_group("Step Time plugin").add_argument(
            "--steptime_limit",
            metavar="NAME=VALUE",
            action="append",
            default=[],
            help="Raise a limit on the files that the Step Time tab reads: ratio, record_mb or "
            "depth.",
        )

    def load(self, context: base_plugin.TBContext) -> base_plugin.TBPlugin | None:
        if old_python.IS_OLD:
            logdir = shlex.quote(getattr(context, "logdir", None) or "LOGDIR")
            advice = old_python.advice("the Step Time tab", f"tensorboard --logdir {logdir}")
            logging.getLogger("tensorboard").warning("tb-steptime: %s", advice)
            return None
        from .plugin import StepTimePlugin

        return StepTimePlugin(context)
