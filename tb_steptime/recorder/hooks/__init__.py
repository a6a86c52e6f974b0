"""What the recorder observes. Each module lists the framework modules that it hooks."""

from __future__ import annotations

from . import (
    compiles,
    datasets,
    eager,
    frameworks,
    functions,
    growth,
    keras_loops,
    layers,
    saves,
    sessions,
)

INSTALLERS = [
    *frameworks.INSTALLERS,
    *sessions.INSTALLERS,
    *functions.INSTALLERS,
    *eager.INSTALLERS,
    *keras_loops.INSTALLERS,
    *saves.INSTALLERS,
    *compiles.INSTALLERS,
    *growth.INSTALLERS,
    *layers.INSTALLERS,
    *datasets.INSTALLERS,
]

# These report what the process has learnt, even before the recording began.
REPORTERS = [frameworks.Reporter, layers.Reporter, datasets.Reporter]
