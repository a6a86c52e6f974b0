"""A recurrent layer as one product, since its loop may be a single op (as in cuDNN)."""

from __future__ import annotations

from typing import Any

from ... import kit
from . import tensors
from .homes import KERAS_2

FUNCTIONS = f"{KERAS_2}.layers.(rnn.lstm|rnn.gru|recurrent_v2):(standard|gpu)_(lstm|gru)"


def is_standard(layer: Any) -> bool:
    """Whether it is a recurrent layer whose cells are all Keras' own."""
    if not any(base.__name__ == "RNN" for base in type(layer).__mro__):
        return False
    cell = getattr(layer, "cell", None)
    return all("keras." in type(each).__module__ for each in getattr(cell, "cells", [cell]))


def note(call: kit.Call, row: str) -> None:
    layer, outputs = call.args[0], tensors.leaves(call.result)
    weights = (one for one in layer.weights if "bias" not in tensors.name(one).split("/")[-1])
    kernels = tuple(tuple(size or 0 for size in tensors.shape(one) or ()) for one in weights)
    positions = 1
    if hasattr(layer.cell, "filters"):  # a convolutional one
        first = 2 if layer.return_sequences else 1
        positions = tensors.product((tensors.shape(outputs[0]) or [])[first:]) // layer.cell.filters
    product = kit.Product(row, "", "recurrent", kernels, None, (positions,))
    for inputs in tensors.leaves([call.args[1:], call.kwargs])[:1]:
        kit.backend().layers.note_sequence(inputs, outputs, product)
