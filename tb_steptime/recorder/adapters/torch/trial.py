"""For a trial: batches, losses and weights, and the same random draws with or without workers."""

from __future__ import annotations

from collections import Counter
from typing import Any, Iterator, List

from ... import kit

HOOKS = kit.Hooks("a trial's batches and weights", "steps")

_DATA = "torch.utils.data"
_passes: Counter[object] = Counter()
_keys: dict[int, tuple[object, ...]] = {}  # of each sampler's latest batch, by its id
_first_model = 0, 0  # the update, and the id of the model that it called first


class _Indices(List[Any]):
    """Carries a batch's key to the process that makes the batch."""

    key: tuple[object, ...] = ()


def _seed(torch: Any) -> None:
    torch.manual_seed(kit.seeds.of())
    own = torch.default_generator
    kit.seeds.add(kit.seeds.Generator(own.manual_seed, own.get_state, own.set_state))


def _on_pass(call: kit.Call) -> kit.Running:
    loader = call.args[0]
    key = kit.witness.current.updates, len(loader.dataset) if loader._dataset_kind == 0 else None
    _passes[key] += 1
    _keys[id(loader._index_sampler)] = (*key, _passes[key], 0)
    with kit.seeds.apart(key, _passes[key]):
        yield


def _on_indices(call: kit.Call) -> kit.Running:
    sampler = id(call.args[0]._index_sampler)
    *start, number = _keys.get(sampler, (0,))
    key = _keys[sampler] = (*start, number + 1)  # type: ignore[operator]
    with kit.seeds.apart("sampler", key):
        yield
    if type(call.result) is list:
        call.result = _Indices(call.result)
        call.result.key = key


def _on_fetch(call: kit.Call) -> kit.Running:
    fetcher, indices = call.args
    key = getattr(indices, "key", indices)
    if isinstance(indices, _Indices):
        call.args = fetcher, list(indices)
    with kit.seeds.apart(key):
        yield


def _on_next(call: kit.Call) -> kit.Running:
    yield
    if kit.training() is not None:
        kit.witness.current.batch("read", call.result)


def feed(call: kit.Call, model: Any) -> None:
    """Notes the inputs of a step's first model. Those of the others depend on the weights."""
    global _first_model
    if _first_model[0] != kit.witness.current.updates or not _first_model[1]:
        _first_model = kit.witness.current.updates, id(model)
    if _first_model[1] == id(model):
        kit.witness.current.batch("fed", (call.args, call.kwargs))


def _on_backward(call: kit.Call) -> None:
    if kit.training() is not None:
        kit.witness.current.loss(call.args[0])


def _parameters(optimizer: Any) -> Iterator[Any]:
    for group in optimizer.param_groups:
        for each in group["params"]:
            if each.requires_grad and each.numel():
                yield each.to_local() if hasattr(each, "to_local") else each


def _on_new_optimizer(call: kit.Call) -> kit.Running:
    yield
    kit.witness.current.model(id(call.args[0]), lambda: _parameters(call.args[0]))


HOOKS.on_import("torch", _seed)
HOOKS.add(_on_pass, f"{_DATA}.dataloader:DataLoader.__iter__")
HOOKS.add(_on_indices, f"{_DATA}.dataloader:_BaseDataLoaderIter._next_index")
HOOKS.add(_on_next, f"{_DATA}.dataloader:_BaseDataLoaderIter.__next__")
HOOKS.add(_on_fetch, f"{_DATA}._utils.fetch:_MapDatasetFetcher.fetch")
HOOKS.add(_on_backward, "torch.autograd.graph:_engine_run_backward")
HOOKS.add(_on_new_optimizer, "torch.optim.optimizer:Optimizer.__init__")
