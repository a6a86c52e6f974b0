"""The FLOPs of every framework's products, from their shapes. A multiply-add counts as two.

A rule takes the shapes of an op's inputs, that of its output, and its options. It need not check
them: if one that it reads is missing or makes no sense, the count is unknown.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any

UNKNOWN = -1

_Rule = Callable[[Any, Any, Any], int]
"""Gives the number of multiply-adds."""
_FUSED_ATTENTION = " ".join(
    f"aten::_scaled_dot_product_{kernel}_attention" for kernel in ("flash", "efficient", "cudnn")
)
_CPU_ATTENTION = "aten::_scaled_dot_product_flash_attention_for_cpu"
_VARIANT = re.compile(r"^_?(Mkl)?(Native)?(Fused)?(Batch|Xla)?|V\d$")


def _matmul(inputs: Any, output: Any, _: Any) -> int:
    """Either matrix may be transposed, and one of them is enough."""
    matrix, outer = (inputs[0], output[-2]) if inputs[0] else (inputs[1], output[-1])
    return int(prod(output) * prod(matrix[-2:]) // max(outer, 1))


def _einsum(inputs: Any, _: Any, equation: Any) -> int:
    if len(inputs) < 2:  # a sum or a transposition
        return 0
    sizes: dict[object, int] = {}
    for term, shape in zip(re.sub(r"\s|->.*", "", equation).split(","), inputs, strict=True):
        head, dots, tail = term.partition("...")
        labels = [*head, *range(len(shape) - len(head) - len(tail) if dots else 0, 0, -1), *tail]
        for label, size in zip(labels, shape, strict=True):
            sizes[label] = max(size, sizes.get(label, 0))
    return prod(sizes.values())


def _general_convolution(inputs: Any, output: Any, options: Any) -> int:
    """The zeros that dilate a transposed convolution's input don't count."""
    kernel, (channels_axis, *dilation) = inputs[1], options
    return int(prod(output) * prod(kernel) // kernel[channels_axis] // prod(dilation))


def _torch_convolution(inputs: Any, _: Any, values: Any) -> int:
    (batch, _, *sizes), weight = inputs[:2]
    if values[6] == "True":  # transposed: each input position meets the whole kernel
        return int(batch) * prod(sizes) * int(prod(weight))
    stride, padding, dilation = (
        [int(each) for each in re.findall(r"\d+", text)] * len(sizes) for text in values[3:6]
    )
    positions = (
        (size + 2 * padding[at] - dilation[at] * (weight[2 + at] - 1) - 1) // stride[at] + 1
        for at, size in enumerate(sizes)
    )
    return int(batch * prod(positions) * prod(weight))


def _torch_convolution_backward(inputs: Any, _: Any, values: Any) -> int:
    """The input's and the weight's gradients each take as much as the forward pass."""
    gradient, given, weight = inputs[:3]
    batch, _, *sizes = given if values[7] == "True" else gradient
    wanted = re.findall("True|False", values[10])[:2]
    return int(batch * prod(sizes) * prod(weight) * wanted.count("True"))


def _attention_backward(inputs: Any, *_: Any) -> int:
    """A GPU's kernels compute the scores again, which PyTorch's own counter includes."""
    query, key = inputs[1:3]
    return 2 * _attention(inputs[1:]) + int(prod(query) * key[-2])


def _attention(inputs: Any, *_: Any) -> int:
    query, key, value = inputs[:3]
    return int(prod(query[:-1]) * key[-2] * (query[-1] + value[-1]))


def _recurrent(inputs: Any, _: Any, positions: Any) -> int:
    """In each time step of each example, every kernel is applied once at each position."""
    sequences, *kernels = inputs
    each = sum(map(prod, kernels)) * prod(positions)
    return int(prod(sequences[:2]) * each) if each else UNKNOWN


def _torch_recurrent(inputs: Any, *_: Any) -> int:
    lists = [shape for shape in inputs if shape and isinstance(shape[0], list)]
    kernels = [shape for shape in lists[-1] if len(shape) == 2]
    return _recurrent([inputs[0][:-1], *kernels], None, ())


_RULES: dict[str, _Rule] = {
    "MatMul": _matmul,
    "Einsum": _einsum,
    "Conv Conv2D Conv3D": lambda ins, out, _: prod(out) * prod(ins[1][:-1]),
    "DepthwiseConv2dNative": lambda ins, out, _: prod(out) * prod(ins[1][:-2]),
    "Conv2DBackpropInput Conv3DBackpropInput": lambda ins, *_: prod(ins[2]) * prod(ins[1][:-1]),
    "CudnnRNN BlockLSTM LSTMBlockCell GRUBlockCell": lambda *_: UNKNOWN,
    "recurrent": _recurrent,
    "dot_general": lambda ins, out, axes: prod(out) * prod(ins[0][axis] for axis in axes),
    "conv_general_dilated": _general_convolution,
    "aten::mm aten::bmm": lambda ins, *_: prod(ins[0]) * ins[1][-1],
    "aten::addmm aten::baddbmm": lambda ins, *_: prod(ins[1]) * ins[2][-1],
    "aten::mv": lambda ins, *_: prod(ins[0]),
    "aten::convolution": _torch_convolution,
    "aten::convolution_backward": _torch_convolution_backward,
    "aten::scaled_dot_product_attention": _attention,
    f"{_FUSED_ATTENTION} {_CPU_ATTENTION}": _attention,
    _FUSED_ATTENTION.replace("attention", "attention_backward"): _attention_backward,
    f"{_CPU_ATTENTION}_backward": lambda ins, *_: 2 * _attention(ins[1:]),
    "aten::_scaled_mm aten::_int_mm": lambda ins, *_: prod(ins[0]) * ins[1][-1],
    "aten::mkldnn_rnn_layer_backward": lambda ins, *_: (
        2 * _recurrent([ins[0][:-1], *ins[1:3]], None, ())
    ),
    "aten::_cudnn_rnn_backward": lambda ins, *_: 2 * _torch_recurrent(ins[:2]),
    "aten::_grouped_mm aten::_trilinear aten::_flash_attention_forward "
    "aten::_efficient_attention_forward aten::_transformer_encoder_layer_fwd "
    "aten::_native_multi_head_attention": lambda *_: UNKNOWN,
    "aten::lstm aten::gru aten::rnn_tanh aten::rnn_relu": _torch_recurrent,
}


@cache
def _rule(op_type: str) -> _Rule | None:
    plain = _VARIANT.sub("", op_type)
    return next((rule for types, rule in _RULES.items() if plain in types.split()), None)


def is_product(op_type: str) -> bool:
    return _rule(op_type) is not None


def flops_of(op_type: str, inputs: object, output: object = None, options: object = None) -> int:
    """Returns an op's FLOPs, or `UNKNOWN`. An op that is no product has none."""
    rule = _rule(op_type)
    try:
        count = rule(inputs, output, options) if rule else 0
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return UNKNOWN
    return 2 * count if type(count) is int and 0 <= count < 1 << 59 else UNKNOWN
