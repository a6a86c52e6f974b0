"""TensorFlow's fixes, and those of Keras."""

from __future__ import annotations

from ....remedies.general import Fixes
from . import eager, evaluation, functions, input, loops, numerics, saves, summaries, tries

FIXES = Fixes(
    compiled="tf.function",
    compiles=("traced", "Tracing"),
    slows_down="In TensorFlow 1 the usual cause is an op that is created inside the loop; "
    "graph.finalize() before the loop makes that an error.",
    copies_code='dataset = dataset.apply(tf.data.experimental.prefetch_to_device("/gpu:0"))',
    for_launches=loops.for_launches,
    for_slow_input=input.for_slow_input,
    for_frequent_saves=saves.for_frequent_saves,
    for_evaluation=evaluation.for_evaluation,
    for_summaries=summaries.for_summaries,
    for_gap=loops.for_gap,
    for_new_functions=functions.for_new_functions,
    for_changing_argument=functions.for_changing_argument,
    for_calls_in_loop=loops.for_calls_in_loop,
    for_lists=loops.for_lists,
    for_dense_update=numerics.for_dense_update,
    for_small_steps=loops.for_small_steps,
    for_short_epochs=loops.for_short_epochs,
    for_eager_steps=eager.for_eager_steps,
    tries=tries.TRIES,
    searches=tries.SEARCHES,
)
