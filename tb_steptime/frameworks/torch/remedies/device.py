"""GPU advice from PyTorch's documentation. It has not been tried, so it comes with no edits."""

from __future__ import annotations

from ....model import records
from ....remedies.fix import Fix

_UNTRIED = "That is PyTorch's own advice, and the saving was not measured."


def for_syncs(where: str | None) -> Fix:
    return Fix(
        f"Keep the value at {where} on the GPU: add up `loss.detach()`, and read the sum only "
        f"when it is printed. {_UNTRIED}"
    )


def for_unpinned(loader: records.Loader | None) -> Fix:
    place = f" at {loader.where}" if loader and loader.where else ""
    return Fix(
        f"Pass `pin_memory=True` to the `DataLoader`{place}, and copy its batches with "
        f"`non_blocking=True`. {_UNTRIED}",
        "pin_memory=True",
    )


def for_float32(has_bfloat16: bool) -> Fix:
    dtype = "bfloat16" if has_bfloat16 else "float16"
    scaler = "" if has_bfloat16 else ", and scale the loss with `torch.amp.GradScaler`"
    return Fix(
        f"Try running the forward pass and the loss under `autocast`{scaler}. Check that the model "
        "learns just as well.",
        f'with torch.autocast("cuda", dtype=torch.{dtype}):',
    )
