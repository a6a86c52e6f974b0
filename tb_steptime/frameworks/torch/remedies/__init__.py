"""PyTorch's fixes, and those of Lightning and of Transformers' `Trainer`."""

from __future__ import annotations

from ....remedies.general import Fixes
from . import compiles, loaders, loggers, searches, tensors, trainers, tries

FIXES = Fixes(
    slows_down="The usual cause is a tensor that carries its graph from step to step.",
    for_slow_input=loaders.for_slow_input,
    for_frequent_saves=trainers.for_frequent_saves,
    for_evaluation=trainers.for_evaluation,
    for_summaries=loggers.for_summaries,
    for_lists=tensors.for_lists,
    for_dense_update=tensors.for_dense_update,
    for_new_functions=compiles.for_new_functions,
    for_changing_argument=compiles.for_changing_argument,
    tries=tries.TRIES,
    searches=searches.SEARCHES,
)
