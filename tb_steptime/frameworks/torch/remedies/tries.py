"""PyTorch's edits that only `fix --verify` offers."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ....analysis.loaders import slowest_loader
from ....edits import calls, origins, scopes
from ....edits.script import Edit, Opener, Refusal, Replacement, differ, same, walk
from ....remedies import traceable, tries
from ....store.run import Run
from . import loggers
from .searches import optimizers

_WHOLE_BATCHES = """\
class {name}({torch}.utils.data.Dataset):
    \"""Indexes tensors with all the indices of a batch at once.\"""

    def __init__(self, tensors):
        self.tensors = tensors

    def __len__(self):
        return len(self.tensors)

    def __getitems__(self, indices):
        return self.tensors[{torch}.as_tensor(indices)]

"""
_DENSE_LAYERS = {"Linear", "Conv1d", "Conv2d", "LSTM", "GRU", "LayerNorm", "Parameter"}


def _whole_batches(run: Run, _: str | None) -> Iterator[Edit]:
    loader = slowest_loader(run)

    def make(open_: Opener) -> Iterator[Replacement]:
        script, call = calls.find(open_, loader.where if loader else None, "DataLoader")
        if calls.given_argument(script, call, "collate_fn", 6):
            raise Refusal("the loader's `collate_fn` takes single examples")
        name = scopes.fresh_name(script, "WholeBatches")
        torch, imports = scopes.imported(script, call, "torch", "torch")
        code = _WHOLE_BATCHES.format(name=name, torch=torch)
        yield from (*imports, script.insert_before(scopes.outermost(script, call), code))
        yield from calls.wrap(script, calls.needed_argument(call, 0, "dataset"), f"{name}(")
        yield calls.set_argument(script, call, "collate_fn", "list")

    if loader and loader.dataset == "TensorDataset" and loader.batch_size:
        yield Edit("Index the tensors once for each batch.", make, same("the batches are the same"))


def _detached_state(run: Run, where: str | None) -> Iterator[Edit]:
    def make(open_: Opener) -> Iterator[Replacement]:
        script, call = calls.find(open_, where, "backward")
        carried = [
            target.id
            for each in walk(scopes.loops_around(script, call)[:1], ast.Assign)
            for target in each.targets
            if isinstance(target, ast.Name) and isinstance(each.value, ast.Call)
            if target.id in scopes.reads(each.value) and each.lineno < call.lineno
        ]
        if len(carried) != 1 or calls.argument(call, None, "retain_graph") is None:
            raise Refusal(f"the loop at {where} doesn't show one state that it carries")
        yield calls.switch(script, call, "retain_graph", "False")
        yield script.insert_after(script.statement(call), "{0} = {0}.detach()".format(*carried))

    results = differ("gradients no longer reach back into earlier steps", "arithmetic")
    yield Edit("Detach the state after each step.", make, results)


def _sparse_embeddings(run: Run, _: str | None) -> Iterator[Edit]:
    def make(open_: Opener) -> Iterator[Replacement]:
        for script in traceable.scripts_of(run, open_):
            if dense := scopes.words(script.tree) & _DENSE_LAYERS:
                raise Refusal(f"`{min(dense)}` would need an optimizer of its own")
            for call in script.calls("Embedding", "EmbeddingBag"):
                yield calls.set_argument(script, call, "sparse", "True")
        for script, call in optimizers(run, open_, "Adam"):
            yield calls.rename(script, call, "SparseAdam")

    how = "rows that a batch doesn't look up no longer move with their momentum"
    yield Edit("Update only the rows that were looked up.", make, differ(how, "arithmetic"))


def _less_padding(run: Run, _: str | None) -> Iterator[Edit]:
    def make(open_: Opener) -> Iterator[Replacement]:
        scripts = traceable.scripts_of(run, open_)
        value = str(not any(script.calls("DataCollatorWithPadding") for script in scripts))
        for script in scripts:
            for each in script.nodes(ast.keyword):
                if each.arg == "padding" and getattr(each.value, "value", None) == "max_length":
                    yield origins.assign(script, each.value, "`padding`", value)

    how = "rows have less padding, so sums are rounded differently, and dropout draws other numbers"
    results = differ(how, "rows", "rounding", "draws")
    yield Edit("Pad only to a batch's longest sequence.", make, results, "padding is masked")


TRIES = tries.with_own(
    {
        "input-bound": [_whole_batches],
        "kept-graphs": [_detached_state],
        "dense-update": [_sparse_embeddings],
        "padding": [_less_padding],
        "summaries": [loggers.rarely],
        "python-gap": [loggers.rarely],
    }
)
