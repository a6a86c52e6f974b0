"""Fixes for graphs that grow, or are traced again and again."""

from __future__ import annotations

from ....store.run import Run
from .version import version

_GROWTH = {
    "ops": (
        "Build these ops once, before the loop, and feed them inside it. Finalising the graph "
        "makes any line that still adds one raise an error.",
        "# Before the loop: build the op once, on a placeholder or a tensor of the model.\n"
        "result = {function}(...)\n"
        "session.graph.finalize()\n\n"
        "# In the loop: only run it.\n"
        "value = session.run(result, feed_dict)",
    ),
    "datasets": (
        "Each pass wraps the dataset in more stages, and every element goes through all of them. "
        "Build the pipeline once, or derive each pass's from the original.",
        "base = dataset\nfor epoch in range(epochs):\n"
        "    dataset = base.map(...)  # not dataset.map(...)",
    ),
}


def for_growth(what: str, function: str | None) -> tuple[str, str]:
    fix, code = _GROWTH.get(what, _GROWTH["ops"])
    return fix, code.format(function=function or "build_op")


def for_new_functions() -> tuple[str, str]:
    return (
        "Make the tf.function, or the model that holds it, once, outside the loop.",
        "compiled = tf.function(fn)  # before the loop\nfor batch in data:\n    compiled(batch)",
    )


def for_changing_argument(run: Run, function: str, name: str, how: str) -> tuple[str, str | None]:
    if how == "value":
        fix = f"Pass `{name}` as a tensor: a Python value is built into the graph."
        return fix, f"{name} = tf.constant({name})  # before calling {function}"
    if how == "shape":
        option = "reduce_retracing" if version(run) >= (2, 9) else "experimental_relax_shapes"
        fix = "Let one graph take every shape, or pad the batches to a few sizes."
        return fix, f"@tf.function({option}=True)"
    if how == "dtype":
        return f"Cast {name} to one type before the call.", f"{name} = tf.cast({name}, tf.float32)"
    return f"Pass the same object as {name} each time, or pass its tensors instead.", None
