"""Each framework's trace conventions: from a span to its op, category, phase, role and layer.

    dialect       what each of those below answers
    tensorflow/   sessions, and the profiler that TensorFlow 2 and JAX share
    xla           compiled instructions, inside that profiler's traces
    jax           the scopes in the names of those instructions
    torch/        Kineto
    onnx          ONNX Runtime
    generic       any other producer

    lanes, roles, markers, layers   the rules that they share

To add a dialect, extend `Dialect` in its own folder and list it here. Merging should start quickly,
so a dialect imports the code that processes a whole `Trace` only when it is given one.
"""

from __future__ import annotations

from collections.abc import Iterable

from ..dialects import xla
from ..dialects.dialect import Clues, Dialect
from .generic import GENERIC
from .jax import dialect as jax
from .onnx.dialect import ONNX_RUNTIME
from .tensorflow.dialect import PROFILER, SESSION
from .torch.dialect import KINETO

_DIALECTS = {
    dialect.name: dialect for dialect in (SESSION, PROFILER, KINETO, ONNX_RUNTIME, GENERIC)
}

STEP_MARKERS = tuple(name for each in _DIALECTS.values() for name in each.step_markers)
CALL_MARKERS = tuple(name for each in _DIALECTS.values() for name in each.call_markers)


def named(name: str) -> Dialect:
    return _DIALECTS[name]


def recognise(clues: Clues) -> Dialect:
    """The dialect of a Chrome trace."""
    return next(dialect for dialect in _DIALECTS.values() if dialect.recognises(clues))


def framework_of(ops: Iterable[tuple[str, str]]) -> str | None:
    """Infers the framework from the names and types of a run's ops."""
    found = None
    for name, op_type in ops:
        if op_type.startswith("aten::"):
            return "torch"
        if jax.is_name(name) or name.startswith(xla.JAX_CALL):
            return "jax"
        if name in ONNX_RUNTIME.call_markers:
            return "onnx"
        if op_type != name and op_type[:1].isupper():
            found = "tensorflow"
    return found
