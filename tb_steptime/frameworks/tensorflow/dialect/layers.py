"""Which layer a name scope belongs to.

The recorder knows the scopes of a model's real layers. Without the recorder, an op's layer is its
name scope up to the first part that TensorFlow created rather than the user.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from ....dialects.known import Known
from ....model.ops import Phase
from ....model.rows import LOSS, METRICS, NO_LAYER, OPTIMIZER, ROW_OF_CATEGORY, RUNTIME, is_layer
from ....model.trace import Op
from .names import own_names
from .ops import VARIABLES, is_gradient_scope

_RUNTIME = re.compile(r"_SOURCE|_SINK|_arg_|_retval_|ConstantFolding(Ctrl)?/|ArithmeticOptimizer/")
_WRAPPER = re.compile(
    r"((Stateful)?PartitionedCall|replica)(_\d+)?$|Func$|p?jit\(.*\)$|training(_\d+)?$"
)
_LOSS = re.compile(r"(?i)(\w*_)?(loss(es)?|cost|cross_?entropy\w*|xent|mean_\w+_error)(_\d+)*$")
_METRICS = re.compile(r"(?i)(\w*_)?(metrics|accuracy)(_\d+)*$")
_SUFFIX = re.compile(r"(_\d+)+$")
_is_control_flow = cache(re.compile(r"(while|cond)(_\d+)?(_grad)?$").match)
_GRADIENT_SUM = re.compile(r"(^|/)gradients(_\d+)?/AddN(_\d+)?$")
_BARE_LOOP = re.compile(r"(gradients/)?(while|TensorArray)")
_BODY = re.compile(r".*?/(body|cond|then|else)/_\d+/")
_KERAS_WEIGHTS = frozenset(
    ["kernel", "bias", "gamma", "beta", "embeddings", "depthwise_kernel", "recurrent_kernel"]
)
# The scopes that TensorFlow's own functions open, and the ops whose names act as scopes.
_INTERNAL = _KERAS_WEIGHTS | frozenset(
    """
    while cond scan map moments batchnorm einsum embedding_lookup convolution Tensordot Einsum
    random_uniform random_normal truncated_normal stateless_dropout stateless_random_uniform
    Initializer Regularizer ArithmeticOptimizer AssignMovingAvg AssignNewValue IsInitialized
    moving_mean moving_variance strided_slice zeros ones zeros_like ones_like eye range concat stack
    unstack split transpose matrix_transpose boolean_mask clip_by_value clip_by_norm l2_normalize
    add sub mul truediv pow div div_no_nan assert_equal assert_less assert_greater Assert Cast
    matmul MatMul BiasAdd Conv2D Conv3D Reshape ExpandDims Squeeze Shape Sum Mean Prod Max Min Add
    AddV2 Sub Mul Pow Sqrt Square Maximum Minimum Equal Less Greater GreaterEqual Tile Slice Pad
    Gelu GatherV2 Select SelectV2 ArgMax Identity ReadVariableOp FusedBatchNorm FusedBatchNormV3
    BroadcastTo BroadcastGradientArgs TensorArray TensorArrayUnstack TensorArrayStack TensorArrayV2
    TensorArrayV2Stack PartitionedCall StatefulPartitionedCall Variable
    SparseSoftmaxCrossEntropyWithLogits depthwise separable_conv2d
    MaxPool2d MaxPool1d MaxPool3d AvgPool1d
    """.split()  # noqa: SIM905
)
# These are also default layer names, so they are internal only directly inside such a layer.
_ECHOES = frozenset(["dropout", "conv1d", "conv2d_transpose"])


@cache
def _stem(scope: str) -> str:
    return _SUFFIX.sub("", scope)


def _forward_scopes(name: str) -> list[str]:
    """The scopes of an op, or of the op that it is the gradient of."""
    parts = own_names(name)[-1].split("/")[:-1]
    # A loop's body repeats the loop's whole path, so prefer the gradient scopes before the loop.
    loop = next((i for i, part in enumerate(parts) if _is_control_flow(part)), len(parts))
    marks = [i for i, part in enumerate(parts) if is_gradient_scope(part)]
    outer = [i for i in marks if i < loop] or marks
    if outer:
        parts = parts[outer[-1] + 1 :]
    while parts and (_WRAPPER.match(parts[0]) or is_gradient_scope(parts[0])):
        del parts[0]
    if parts and _is_control_flow(parts[0]) and (body := _BODY.match("/".join([*parts, ""]))):
        # A loop or branch around the model, as `steps_per_execution` makes.
        inner = _forward_scopes("/".join([*parts, ""])[body.end() :])
        return inner[1:] if inner[:1] == parts[:1] else inner
    # Inside such a body, scopes begin with the loop's name.
    while len(parts) > 1 and _is_control_flow(parts[0]) and not _is_control_flow(parts[1]):
        if _stem(parts[1]) in _INTERNAL or parts[1].endswith("_grad"):
            break
        del parts[0]
    return parts


def _stems(path: str) -> list[str]:
    return [_stem(part) for part in path.split("/")]


def _find_reuse(reads: Mapping[str, str]) -> dict[str, str]:
    """Maps the scope of a reused layer to its first scope.

    A layer's second call gets a new scope, but reads the same variables.
    """
    return {
        layer: owner
        for layer, owner in reads.items()
        if layer != owner and _stems(layer) == _stems(owner)
    }


class Scopes:
    """The name scopes of one graph."""

    def __init__(self, graph: list[Op], known: Known) -> None:
        self._loops = known.bare_loops
        self._known = {
            "/".join(_forward_scopes(f"{scope}/")): path for scope, path in known.scopes.items()
        }
        self._variables = {
            op.name for op in graph if op.type in VARIABLES and op.phase is not Phase.OPTIMIZER
        }
        self._names = {op.name for op in graph if op.name}
        self._owners = {name.rpartition("/")[0] for name in self._variables}
        self._leaves = self._find_leaves()
        self._cache: dict[tuple[str, ...], str] = {}
        # Each of these maps is computed using the ones before it.
        self._renamed: dict[str, str] = {}
        self._homes: dict[str, str] = {}
        self._sums: dict[str, str] = {}
        reads = self._find_reads(graph)
        if not self._known:
            self._renamed = _find_reuse(reads) or self._find_suffixes(graph)
            self._cache.clear()
        self._homes = {
            owner: self._renamed.get(layer, layer)
            for layer, owner in reads.items()
            if _stems(layer)[-len(_stems(owner)) :] == _stems(owner)
        }
        self._sums = self._find_sums(graph)

    def row_of(self, op: Op) -> str:
        """Returns an op's row: a layer, or a name in brackets."""
        if row := ROW_OF_CATEGORY.get(op.category):
            return row
        if _RUNTIME.match(op.name.removeprefix("StatefulPartitionedCall/")):
            return RUNTIME
        if op.phase is Phase.OPTIMIZER:
            return self._updated_layer(op) or OPTIMIZER
        if (variable := op.name.removesuffix("/read")) in self._variables:
            return self.home(variable)
        scopes = _forward_scopes(op.name)
        if "gradient_tape/" in op.name and "/".join(scopes) in self._names:
            del scopes[-1]  # a tape puts a gradient's ops below the name of its forward op
        row = self._sums.get(op.name) or self._layer(tuple(scopes))
        if row == NO_LAYER and self._loops and _BARE_LOOP.match(op.name):
            row = self._loops
        return row

    def home(self, variable: str) -> str:
        """Returns a variable's layer.

        The variable's scope may differ from that of the layer's ops.
        """
        owner = variable.rpartition("/")[0]
        return self._homes.get(owner) or self._layer(tuple(variable.split("/")[:-1]))

    def _layer(self, scopes: tuple[str, ...]) -> str:
        if scopes not in self._cache:
            self._cache[scopes] = self._look_up(scopes) or self._infer(scopes)
        return self._cache[scopes]

    def _look_up(self, scopes: tuple[str, ...]) -> str | None:
        if not self._known:
            return None
        # The recorder saw a loop's body without the loop's prefix, so try that first.
        inner = _BODY.sub("", "/".join([*scopes, ""])).split("/")[:-1]
        # The gradient of a body repeats the scopes of its forward ops once more.
        marks = [at for at, part in enumerate(inner) if is_gradient_scope(part)]
        for parts in (inner[marks[-1] + 1 :] if marks else inner, list(scopes)):
            for depth in range(len(parts), 0, -1):
                if path := self._known.get("/".join(parts[:depth])):
                    return path
        return None

    def _infer(self, scopes: tuple[str, ...]) -> str:
        prefixes = ["/".join(scopes[: depth + 1]) for depth in range(len(scopes))]
        owned = max((i + 1 for i, path in enumerate(prefixes) if path in self._owners), default=0)
        if not owned and scopes:
            if _LOSS.match(scopes[0]):
                return LOSS
            if _METRICS.match(scopes[0]):
                return METRICS
        depth = owned
        if not (owned and prefixes[owned - 1] in self._leaves):
            while depth < len(scopes) and not self._is_internal(scopes, depth, prefixes[depth]):
                depth += 1
        if not depth:
            return NO_LAYER
        return self._renamed.get(prefixes[depth - 1], prefixes[depth - 1])

    def _is_internal(self, scopes: tuple[str, ...], depth: int, path: str) -> bool:
        scope = scopes[depth]
        if (
            scope.endswith("_grad")
            or is_gradient_scope(scope)
            or _stem(scope) in _INTERNAL
            or path in self._variables
        ):
            return True
        return depth > 0 and scope in _ECHOES and scope[:4] in scopes[depth - 1].lower()

    def _updated_layer(self, op: Op) -> str | None:
        """Returns the layer whose variable an optimizer op updates, if the op's name shows it."""
        _, found, variable = op.name.partition("/update_")
        if op.type in VARIABLES and op.name.rpartition("/")[0] in self._variables:
            found, variable = "slot", op.name
        if not found or variable.split("/")[0].isdigit():
            return None
        layer = self.home(variable.rpartition("/")[0])
        return layer if is_layer(layer) else None

    def _find_leaves(self) -> set[str]:
        """Scopes that hold a Keras layer's weights and no other layer's."""
        parents = {
            owner[:at] for owner in self._owners for at, char in enumerate(owner) if char == "/"
        }
        weights = (name.rpartition("/") for name in self._variables)
        leaves = {owner for owner, _, name in weights if name in _KERAS_WEIGHTS}
        # A moving average's helper variables lie below the variable that they help.
        self._owners -= {o for o in self._owners if o in self._variables}
        return {leaf for leaf in leaves if leaf not in parents or self._only_helpers(leaf)}

    def _only_helpers(self, leaf: str) -> bool:
        return not any(owner.startswith(leaf + "/") for owner in self._owners)

    def _find_reads(self, graph: list[Op]) -> dict[str, str]:
        """For each layer that reads the variables of just one scope, that scope."""
        reads: dict[str, set[str]] = defaultdict(set)
        for op in graph if self._variables else ():
            for name in op.inputs:
                variable = name.removesuffix("/read")
                if variable in self._variables and op.name != variable + "/read":
                    layer = self.row_of(op)
                    if op.phase is Phase.FORWARD and is_layer(layer):
                        reads[layer].add(variable.rpartition("/")[0])
        return {layer: min(owners) for layer, owners in sorted(reads.items()) if len(owners) == 1}

    def _find_sums(self, graph: list[Op]) -> dict[str, str]:
        """Returns the layer of each gradient sum, which has no scope of its own.

        The sum of a tensor's gradients belongs to the layer that consumes it. The sum of a
        variable's gradients is consumed by the optimizer, so its layer comes from its inputs.
        """
        sums = {op.name: op for op in graph if op.inputs and _GRADIENT_SUM.search(op.name)}
        found: dict[str, str] = {}
        for op in graph if sums else ():
            for name in sums.keys() & op.inputs:
                row = self.row_of(op)
                if op.phase is Phase.BACKWARD and op.category == "compute" and row != NO_LAYER:
                    found[name] = row
        for name in sums.keys() - found.keys():
            rows = {self._layer(tuple(_forward_scopes(term))) for term in sums[name].inputs}
            found[name] = rows.pop() if len(rows) == 1 else NO_LAYER
        return found

    def _find_suffixes(self, graph: list[Op]) -> dict[str, str]:
        """Maps layers to their names without suffixes.

        Keras 3.0 to 3.10 append a number to every scope, and wrap all the scopes in a call.
        """
        called = [op for op in graph if op.name.startswith("StatefulPartitionedCall/")]
        layers = {row for row in map(self.row_of, called) if is_layer(row)}
        nested = {layer for layer in layers if "/" in layer}
        if not nested or not all(_SUFFIX.search(p) for path in nested for p in path.split("/")[:2]):
            return {}
        return {layer: re.sub(r"_\d+(?=/|$)", "", layer) for layer in layers}
