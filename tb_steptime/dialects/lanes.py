"""What the name of a lane says."""

from __future__ import annotations

from ..model.trace import Lane


def is_stream(lane: Lane) -> bool:
    """Whether a lane holds what an accelerator did, as opposed to what its host did."""
    if "/stream:" in lane.device or "/memcpy" in lane.device:
        return True
    on_device = lane.device.startswith(("/device:GPU", "/device:TPU", "/gpu:")) or (
        "(GPU " in lane.device
    )
    return on_device and lane.thread.lower().startswith(("stream", "xla ops"))
