"""Fixes for saves."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ....analysis.steps import known_steps
from ....edits import calls, origins, scopes
from ....edits.script import Edit, Opener, Refusal, Replacement, same
from ....model import records
from ....model.saves import Save
from ....remedies import general, rarer
from ....remedies.facts import epoch_steps, lines_of, number, options
from ....remedies.fix import Fix
from ....store.run import Run

_PREFETCH = """\
import contextlib
{imports}

@contextlib.contextmanager
def weights_fetched_at_once(model):
    weights = model.weights + getattr(getattr(model, "optimizer", None), "weights", [])
    fetch = K.batch_get_value
    values = dict(zip(map(id, weights), fetch(weights)))
    K.batch_get_value = lambda wanted: [values[id(w)] for w in wanted]
    try:
        yield
    finally:
        K.batch_get_value = fetch

class FastCheckpoint(ModelCheckpoint):  # use it in place of ModelCheckpoint
    def on_epoch_end(self, epoch, logs=None):
        with weights_fetched_at_once(self.model):  # or put this around a call of model.save
            super().on_epoch_end(epoch, logs)"""
_KERAS = "from keras import backend as K\nfrom keras.callbacks import ModelCheckpoint"
_TF_KERAS = (
    "from tensorflow.python.keras import backend as K\n"
    "from tensorflow.python.keras.callbacks import ModelCheckpoint"
)
_NO_GRAPPLER = (
    "config = tf.compat.v1.ConfigProto()\n"
    "config.graph_options.rewrite_options.disable_meta_optimizer = True\n"
    "session = tf.compat.v1.Session(config=config)"
)
_AFTER_EACH_SAVE = {"train_and_evaluate", "listeners", "saving_listeners"}
_LENGTHS = ("epochs", "initial_epoch", "steps_per_epoch", "batch_size")
_CHOOSE_SAVES = ("save_freq", "period", "save_best_only")
_RARER = """\
class {name}({base}):
    \"""Looks only at one epoch in {every}, and at the last.\"""

    def on_epoch_end(self, epoch, logs=None):
        if (epoch + 1) % {every} == 0 or epoch + 1 == self.params["epochs"]:
            super().on_epoch_end(epoch, logs)

"""


def for_many_calls(run: Run, save: Save, end: records.SaveEnd) -> Fix:
    """The fix for a first save or load that makes many session calls."""
    files = {frame[1] for frame in end.caller_stack or ()}
    if save.kind != "save" or not any("keras/" in file for file in files):
        return Fix(
            "Handle all variables in one call, or turn off graph optimisation (steps may then be "
            "slower).",
            _NO_GRAPPLER,
        )
    code = _PREFETCH.format(
        imports=_KERAS if any(file.startswith("keras/") for file in files) else _TF_KERAS
    )
    lines = lines_of(options(run, "ModelCheckpoint")) if save.api == "ModelCheckpoint" else []

    def make(open_: Opener) -> Iterator[Replacement]:
        for line in lines:
            script, call = calls.find(open_, line, "ModelCheckpoint")
            imported = scopes.modules(script)
            for name in {"K", "ModelCheckpoint", "FastCheckpoint"} & set(scopes.bound(script.tree)):
                if not imported.get(name, "").endswith(
                    ("keras.backend", "callbacks.ModelCheckpoint")
                ):
                    raise Refusal(f"the script has its own `{name}`")
            yield script.insert_before(scopes.outermost(script, call), code + "\n")
            yield script.replace(call.func, "FastCheckpoint")

    results = same("the same values are written to the same file")
    edit = Edit("Fetch all the weights with one call.", make, results)
    advice = "Fetch all the weights with one call before saving. The file is the same."
    return Fix(advice, code, edit if lines else None)


def for_frequent_saves(run: Run, api: str, where: str | None, wanted: int, every: float) -> Fix:
    """The fix that saves every `wanted` steps instead of every `every` steps."""
    advice, factor = general.save_interval(wanted, every)
    if "ModelCheckpoint" in api:
        return _for_callback(run, advice, where, factor, every)
    if "BackupAndRestore" in api:
        return Fix(advice, f"save_freq={wanted}  # an argument of BackupAndRestore", where=where)
    if "Hook" in api:
        edit = Edit(
            f"Save every {wanted:,} steps, and when the session closes.",
            lambda open_: _interval(run, open_, where, wanted),
            rarer.fewer_saves(run, wanted, every),
        )
        return Fix(advice, edit=edit, where=where)
    return general.for_frequent_saves(run, api, where, wanted, every)


def _interval(run: Run, open_: Opener, where: str | None, wanted: int) -> Iterator[Replacement]:
    """Sets the save interval. Hooks, MonitoredTrainingSession and RunConfig name it differently."""
    script, _ = open_(where)
    given = [
        keyword.value
        for call in script.nodes(ast.Call)
        if calls.name_of(call) not in ("SummarySaverHook", "ProfilerHook")
        for keyword in call.keywords
        if keyword.arg in ("save_steps", "save_checkpoint_steps", "save_checkpoints_steps")
    ]
    if len(given) != 1:
        raise Refusal(f"{script.file} doesn't set the steps between checkpoints in one place")
    yield origins.assign(script, given[0], "the interval", str(wanted))
    if words := scopes.words(script.tree) & _AFTER_EACH_SAVE:
        raise Refusal(f"`{min(words)}` acts on each checkpoint")
    opened = [each for each in script.nodes(ast.Call) if "Monitored" in calls.name_of(each)]
    if not all(isinstance(script.parent(each), ast.withitem) for each in opened):
        raise Refusal("the session saves when it closes, and no `with` closes it")
    rarer.check_loads(run, keeps_name=False)


def _for_callback(run: Run, advice: str, where: str | None, factor: int, every: float) -> Fix:
    made = options(run, "ModelCheckpoint")
    if not made:
        return Fix(advice, where=where)
    in_steps = [one for one in made if type(one.values.get("save_freq")) is int]
    if in_steps:
        return _by_steps(run, advice, in_steps, factor)._replace(where=in_steps[0].where)
    factor = min(factor, max(len(run.records(records.Epoch)), 2))

    def make(open_: Opener) -> Iterator[Replacement]:
        _check_keeps_each(run, made)
        rarer.check_callbacks(run, "stops")
        planned = [number(fit.options.get("epochs"), 1) for fit in run.records(records.FitBegin)]
        if [one.number + 1 for one in run.records(records.Epoch)][-1:] != planned[-1:]:
            raise Refusal("this run did not reach its last epoch, where the patch would save")
        for line in lines_of(made):
            script, call = calls.find(open_, line, "ModelCheckpoint")
            calls.check_fixed(script, call, _CHOOSE_SAVES, "which a patch must not override")
            if any(number(one.values.get("period"), 1) > 1 for one in made):
                raise Refusal("`period` already skips epochs; raise that")
            name = scopes.fresh_name(script, "OccasionalCheckpoint")
            top = scopes.outermost(script, call)
            if scopes.root(call) in set(scopes.bound(top)):
                raise Refusal(f"`{scopes.root(call)}` is imported inside a function")
            yield script.insert_before(
                top, _RARER.format(name=name, base=script.source(call.func), every=factor)
            )
            yield script.replace(call.func, name)

    advice = (
        f"Run the checkpoint callback only every {factor} epochs. `save_freq` won't work: there is "
        "no validation result in mid-epoch."
    )
    code = _RARER.format(
        name="OccasionalCheckpoint", base="keras.callbacks.ModelCheckpoint", every=factor
    ).strip()
    does = f"Save once in {factor} epochs, and after the last."
    edit = Edit(does, make, rarer.fewer_saves(run, every * factor, every))
    return Fix(advice, code, edit, where=made[0].where)


def after_each_epoch(run: Run, _: str | None) -> Iterator[Edit]:
    """For a callback that saves by steps. This keeps the last save, however long the run is."""
    made = [
        one for one in options(run, "ModelCheckpoint") if one.values.get("save_freq") != "epoch"
    ]
    now = number(made[0].values.get("save_freq"), 0) if made else 0

    def make(open_: Opener) -> Iterator[Replacement]:
        _check_keeps_each(run, made)
        found = calls.find(open_, made[0].where, "ModelCheckpoint")
        yield calls.set_argument(*found, "save_freq", '"epoch"')

    if 0 < now < epoch_steps(run) < known_steps(run):
        yield Edit("Save after each epoch.", make, rarer.fewer_saves(run, epoch_steps(run), now))


def _check_keeps_each(run: Run, made: list[records.Option]) -> None:
    if any(one.values.get("save_best_only") for one in made):
        raise Refusal("with `save_best_only`, a skipped save might be the best checkpoint")
    rarer.check_loads(run)


def _by_steps(run: Run, advice: str, made: list[records.Option], factor: int) -> Fix:
    """Keras doesn't save at the end, so the new interval must divide the number of saves."""
    now = number(made[0].values.get("save_freq"), 1)
    count = known_steps(run) // now
    divisor = rarer.dividing(count, factor)
    value = now * (divisor or max(count, 1))

    def make(open_: Opener) -> Iterator[Replacement]:
        _check_keeps_each(run, made)
        yield calls.set_argument(
            *calls.find(open_, made[0].where, "ModelCheckpoint"), "save_freq", str(value)
        )
        for fit in run.records(records.FitBegin):
            found = calls.find(open_, fit.where, "fit", "fit_generator")
            rarer.check_ends_alike(run, *found, *_LENGTHS)
        if len(made) > 1 or sum(one.kind == "save" for one in run.saves) != count:
            raise Refusal("more than one `save_freq` decides when this run saves")
        if divisor is None:
            raise Refusal("no interval near the right one ends on the last save")

    results = rarer.fewer_saves(run, value, now)
    edit = Edit(f"Save every {value:,} steps.", make, results, rarer.SAME_LENGTH)
    return Fix(advice, f"save_freq={value}", edit)
