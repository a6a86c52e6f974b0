"""Fixes for `torch.compile` that compiles again and again."""

from __future__ import annotations

from collections.abc import Iterator

from ....edits import calls
from ....edits.script import Edit, Opener, Replacement, differ
from ....model import records
from ....remedies.facts import lines_of, options
from ....remedies.fix import Fix
from ....store.run import Run


def for_new_functions(run: Run, trace: records.Compile, where: str | None) -> Fix:
    return Fix("Call `torch.compile` once, before the loop, and don't reset its cache.")


def for_changing_argument(
    run: Run, trace: records.Compile, where: str | None, change: records.Change
) -> Fix:
    if change.how == "value":
        return Fix(
            f"The compiled code is specialized to one value of `{change.argument}`. Keep that "
            "value in a tensor, or use it only outside the compiled code."
        )
    if change.how != "shape":
        return Fix('Run with `TORCH_LOGS="recompiles"` to see each guard that fails.')
    static = lines_of(
        [o for o in options(run, "torch.compile") if o.values.get("dynamic") is False]
    )
    if not static:
        return Fix(f"Pad `{change.argument}` to a few sizes.")

    def make(open_: Opener) -> Iterator[Replacement]:
        for line in static:
            yield calls.switch(*calls.find(open_, line, "compile"), "dynamic", "True")

    edit = Edit(
        "Compile once for all sizes.", make, differ("sums may be rounded differently", "rounding")
    )
    advice = f"`dynamic=False` at {static[0]} compiles for each size. Pass `dynamic=True`."
    return Fix(advice, "dynamic=True", edit)
