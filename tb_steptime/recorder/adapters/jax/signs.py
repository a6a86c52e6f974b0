"""Stack frames that show what JAX is doing."""

from __future__ import annotations

from types import FrameType

from ... import kit
from ...kit import Sign


def _binding(frame: FrameType) -> str:
    """Tells whether the step was bound with `nnx.cached_partial`."""
    callers = (one.f_code.co_name for one in kit.frames.outwards(frame))
    return "cached" if "cache_args_wrapper" in callers else ""


def _converts_list(frame: FrameType) -> str | None:
    return kit.list_contents(kit.locals_of(frame).get("object"))


SIGNS = (
    Sign("tracing", r"jax/_src/pjit", "_trace_for_jit", encloses=True),
    Sign("compiling", r"jax/_src/(compiler|interpreters/mlir)"),
    Sign("converting", r"jax/_src/numpy/", "array", _converts_list),
    Sign("building", r"flax/linen/module", "init|init_with_output", encloses=True),
    Sign("splitting", r"flax/nnx/(graphlib|graph|extract)\.py", test=_binding),
    Sign("ops", r"flax/nnx/transforms/compilation", "__call__"),
    Sign("ops", "$", "_call_compiled"),  # our own frame is the last before XLA
    Sign("eager", r"jax/_src/api\.py", r"value_and_grad_f|grad_f\w*|vjp", encloses=True),
    Sign("eager", r"jax/_src/(numpy|lax|nn|random|dispatch)|optax/|flax/(linen|nnx)/"),
)
