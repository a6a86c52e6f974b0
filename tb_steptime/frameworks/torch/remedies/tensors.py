"""Fixes for how tensors are made and updated."""

from __future__ import annotations

from collections.abc import Iterator

from ....edits import calls
from ....edits.script import Edit, Opener, Refusal, Replacement
from ....remedies.fix import STACKED, Fix
from ....store.run import Run

_MAKERS = ("tensor", "as_tensor", "Tensor", "FloatTensor", "LongTensor")
FOR_PADDING = Fix(
    "Pad each batch only to its longest sequence, in its `collate_fn`: with `pad_sequence` or, in "
    'place of a tokenizer\'s `padding="max_length"`, with `DataCollatorWithPadding`.'
)


def for_lists(lines: list[str | None], of_arrays: bool) -> Fix:
    """`of_arrays`: every call on these lines gets arrays. NumPy makes Python floats float64."""

    def make(open_: Opener) -> Iterator[Replacement]:
        found = [
            (script, call)
            for script, line in map(open_, lines)
            for call in calls.on_line(script, line)
            if calls.name_of(call) in _MAKERS
        ]
        if not of_arrays:
            raise Refusal("some of the lists hold Python floats, which NumPy would make float64")
        if not found:
            raise Refusal(f"{lines[0]} makes no tensor directly")
        for script, call in found:
            yield from calls.stacked(script, call, "data", "array")

    edit = Edit("Stack the arrays with NumPy first.", make, STACKED)
    advice = f"At {lines[0]}, wrap the list of arrays in `np.array(...)` before converting it."
    return Fix(advice, edit=edit)


def for_dense_update(run: Run, layer: str) -> Fix:
    advice = (
        "Make the embedding with `sparse=True`, and update it with `torch.optim.SparseAdam`, which "
        "touches only a batch's rows. The other rows are then not updated, so results differ."
    )
    return Fix(advice)
