"""The words for what a line is doing."""

from __future__ import annotations

from .samples import Spent

_ACTIVITIES = {
    "importing": "importing",
    "summaries": "writing summaries",
    "progress": "drawing the progress bar",
    "iterator": "making or freeing an iterator",
    "tracing": "tracing",
    "compiling": "compiling, and the first run",
    "reading": "reading or writing data",
    "slicing": "slicing arrays",
    "converting": "converting lists",
    "collecting": "collecting garbage",
    "copying": "copying",
    "input": "waiting for input",
    "checking": "keeping stacks for anomaly detection",
    "backward": "the backward pass",
    "forward": "the forward pass",
    "updating": "the optimizer",
    "metrics": "resetting and reading metrics",
    "splitting": "splitting and merging the model",
    "building": "building",
    "ops": "running ops",
    "communicating": "in a collective",
    "device": "waiting for the device",
    "eager": "running eagerly, op by op",
    "callbacks": "calling callbacks",
    "loop": "the framework's own loop",
    "python": "your own Python",
}


def doing(one: Spent) -> str:
    """Describes an activity, in lower case for use within a sentence."""
    if one.callback and one.activity in ("callbacks", "library", "eager") and one.is_in_fit:
        return f"the callback {one.callback}"
    if one.activity == "library" or (one.activity == "eager" and one.during == "gap"):
        if one.is_in_fit or one.loop:
            return _ACTIVITIES["loop"]
        if one.activity == "library":
            return f"calling {one.call}" if one.call else "calling a library"
    if one.activity == "unsampled":
        return "Python that no sample caught" if one.during == "gap" else "not sampled"
    return _ACTIVITIES.get(one.activity, one.activity)
