"""Fixes that make Lightning and Transformers' `Trainer` save and evaluate less often."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping

from ....analysis.steps import known_steps
from ....edits import calls, effects, scopes
from ....edits.origins import Origin, Outside
from ....edits.script import Edit, Make, Opener, Refusal, Replacement, Script, differ, refused
from ....model import records
from ....remedies import general, in_loops, rarer
from ....remedies.facts import lines_of, number, options
from ....remedies.fix import Fix
from ....remedies.sources import from_outside
from ....store.run import Run

_ARGUMENTS = "TrainingArguments"
_LENGTHS = ("max_epochs", "max_steps", "limit_train_batches", "accumulate_grad_batches")
_PARSERS = ("parse_args_into_dataclasses", "parse_json_file", "parse_yaml_file", "parse_dict")
_IN_VALIDATION = in_loops.EVALUATES | {"update", "reset", "append", "clear", "super"}

Check = Callable[[Opener], None]


def find_call(
    open_: Opener, where: str | None, values: Mapping[str, object], *names: str
) -> tuple[Script, ast.Call]:
    """Finds the call that takes `values`. If a parser makes it, names the flags to give that."""
    called = {calls.name_of(call) for call in calls.on_line(*open_(where))}
    if called & {*_PARSERS, "LightningCLI"}:
        prefix = "--trainer." if "LightningCLI" in called and "Trainer" in names else "--"
        flags = " ".join(
            f"{prefix}{name} {value}".replace('"', "") for name, value in values.items()
        )
        flag, _, rest = flags.partition(" ")
        raise Outside(
            f"{where} reads these options from the command line or a file, which a patch must not "
            f"override; pass `{flags}`, or set the same keys",
            Origin("flag", flag),
            rest,
        )
    return calls.find(open_, where, *names)


def _setting(made: records.Option, values: Mapping[str, object], check: Check) -> Make:
    def make(open_: Opener) -> Iterator[Replacement]:
        script, call = find_call(open_, made.where, values, made.name, str(made.values.get("of")))
        check(open_)
        if len(call.args) > 1:
            raise Refusal(f"{made.where} passes its arguments by position")
        for name, value in values.items():
            yield calls.set_argument(script, call, name, str(value))

    return make


def _passing(
    run: Run, made: records.Option, values: Mapping[str, object], advice: str, edit: Edit
) -> Fix:
    code = ", ".join(f"{name}={value}" for name, value in values.items())
    fix = Fix(f"pass `{code}` to `{made.name}`.", code, edit)
    for built in options(run, "hydra"):
        if (built.where, built.values.get("of")) == (made.where, made.values.get("of")):
            code = " ".join(f"++{built.values.get('key')}.{k}={v}" for k, v in values.items())
            reason = "Hydra builds it from the configuration, which a patch must not override"
            fix = Fix(f"run the script with `{code}`.", code, refused(reason))
    fix = from_outside(run, fix) or fix
    return fix._replace(advice=f"{advice} {fix.advice[0].upper()}{fix.advice[1:]}")


def _check_length(run: Run, open_: Opener) -> None:
    trainers = options(run, "Trainer")
    script, call = calls.find(open_, trainers[-1].where if trainers else None, "Trainer")
    rarer.check_ends_alike(run, script, call, *_LENGTHS)
    if not any(one.number == 0 for one in run.records(records.Epoch)):
        raise Refusal("the run was resumed, so its intervals don't start with it")


def for_frequent_saves(run: Run, api: str, where: str | None, wanted: int, every: float) -> Fix:
    advice, factor = general.save_interval(wanted, every)
    if api == "ModelCheckpoint":
        return _for_lightning(run, advice, where, factor, every)
    if api != "Trainer checkpoint":
        return general.for_frequent_saves(run, api, where, wanted, every)
    for made in options(run, _ARGUMENTS)[-1:]:
        if made.values.get("load_best_model_at_end"):  # saves must coincide with evaluations
            each = number(made.values.get("eval_steps"), 1)
            wanted = -(-wanted // each) * each

        def check(open_: Opener, given: Mapping[str, object] = made.values) -> None:
            if given.get("load_best_model_at_end") or given.get("picks_best"):
                raise Refusal("a skipped save might be the best checkpoint")
            rarer.check_callbacks(run, "stops")
            rarer.check_loads(run, keeps_name=False)
            if not given.get("saves_at_end"):
                raise Refusal("before version 4.42, Transformers may not save at the end")

        values: dict[str, object] = {}
        if made.values.get("save_strategy") != "steps":
            values["save_strategy"] = '"steps"'
            if made.values.get("load_best_model_at_end"):
                advice += " Change `eval_strategy` to match."
        values["save_steps"] = wanted
        does = f"Save every {wanted:,} steps, and at the end."
        edit = Edit(does, _setting(made, values, check), rarer.fewer_saves(run, wanted, every))
        return _passing(run, made, values, advice, edit)._replace(where=made.where)
    return Fix(advice, where=where)


def _for_lightning(run: Run, advice: str, where: str | None, factor: int, every: float) -> Fix:
    """Lightning doesn't save at the end, so the new interval must divide the number of saves."""
    callbacks = options(run, "ModelCheckpoint")
    if not callbacks:
        return Fix(advice, where=where)
    made = next((one for one in callbacks if one.values.get("every_n_train_steps")), callbacks[0])
    name, unit, length = "every_n_train_steps", "steps", known_steps(run)
    if not made.values.get(name):
        name, unit, length = "every_n_epochs", "epochs", len(run.records(records.Epoch))
    now = number(made.values.get(name), 1)
    count, divisor = length // now, rarer.dividing(length // now, factor)
    value = now * (divisor or max(count, 1))

    def check(open_: Opener) -> None:
        rarer.check_callbacks(run, "monitors")
        _check_length(run, open_)
        rarer.check_loads(run)
        if sum(one.kind == "save" for one in run.saves) not in (count, 2 * count):
            raise Refusal(f"more than `{name}` decides when this run saves")
        if divisor is None:
            raise Refusal("no interval near the right one ends on the last save")

    results = rarer.fewer_saves(run, known_steps(run) * value / max(length, 1), every)
    make = _setting(made, {name: value}, check)
    edit = Edit(f"Save every {value:,} {unit}.", make, results, rarer.SAME_LENGTH)
    if made.values.get("by_user") or made.where not in lines_of(options(run, "Trainer")):
        return _passing(run, made, {name: value}, advice, edit)._replace(where=made.where)
    code = f"callbacks=[ModelCheckpoint({name}={value})]"
    advice += f" Lightning saves after every epoch, unless its `Trainer` gets `{code}`."
    edit = edit._replace(make=_callback(made, f"{name}={value}", check))
    return Fix(advice, code, edit, where=made.where)


def _callback(made: records.Option, code: str, check: Check) -> Make:
    def make(open_: Opener) -> list[Replacement]:
        check(open_)
        script, call = calls.find(open_, made.where, "Trainer")
        module = script.source(call.func).rpartition(".")[0]
        if calls.argument(call, None, "callbacks") is not None or not module:
            raise Refusal(f"{made.where} has other callbacks, or doesn't name Lightning's module")
        # The package `lightning` has its callbacks one level down.
        module += ".pytorch" * (scopes.modules(script).get(module) == "lightning")
        value = f"[{module}.callbacks.ModelCheckpoint({code})]"
        return [calls.set_argument(script, call, "callbacks", value)]

    return make


def for_evaluation(run: Run, where: str | None, fit: records.FitBegin | None, factor: int) -> Fix:
    trainer = next((one.trainer for one in run.records(records.FitBegin)), None)
    advice = f"Evaluate {factor} times less often."
    for made in options(run, "Trainer")[-1:] if trainer == "lightning" else ():
        if made.values.get("is_fraction"):
            advice += f" Raise `val_check_interval` at {made.where}."
            return Fix(advice, saves=1 - 1 / factor)
        return _validate_rarely(run, made, factor)._replace(saves=1 - 1 / factor)
    for made in options(run, _ARGUMENTS)[-1:] if trainer == "transformers" else ():
        every = number(made.values.get("eval_steps"), 0)
        if not every or made.values.get("eval_strategy") != "steps":
            return Fix(f"{advice} See `eval_strategy` at {made.where}.", saves=1 - 1 / factor)

        def check(open_: Opener, given: Mapping[str, object] = made.values) -> None:
            if given.get("load_best_model_at_end") or given.get("picks_best"):
                raise Refusal("the evaluations decide which checkpoint is the best")
            rarer.check_callbacks(run, "plateau", "watches", "stops")

        factor = rarer.dividing(known_steps(run) // every, factor) or factor
        advice = f"Evaluate {factor} times less often."
        values = {"eval_steps": every * factor}
        edit = Edit(advice, _setting(made, values, check), rarer.fewer_evaluations(run, factor))
        return _passing(run, made, values, advice, edit)._replace(saves=1 - 1 / factor)
    return general.for_evaluation(run, where, None, factor)


def _validate_rarely(run: Run, made: records.Option, factor: int) -> Fix:
    """Lightning saves when it validates, so the last validation must stay."""
    epochs = max(len(run.records(records.Epoch)), 1)
    name, length = "val_check_interval", known_steps(run) // epochs
    if not number(made.values.get(name), 0):
        name, length = "check_val_every_n_epoch", epochs
    now, saves = number(made.values.get(name), 1), sum(one.kind == "save" for one in run.saves)
    divisor = rarer.dividing(length // now, factor)
    value = now * (divisor or max(length // now, 1))

    def check(open_: Opener) -> None:
        rarer.check_callbacks(run, "plateau", "monitors", "watches", "stops")
        for hook in options(run, "validation_hook"):
            script, line = open_(hook.where)
            function = scopes.function_at(script, line)
            effects.check_skippable(script, function.body, _IN_VALIDATION, is_in_loop=False)
        if divisor is None:
            raise Refusal("no interval near the right one ends on the last validation")
        if saves:
            _check_length(run, open_)
            rarer.check_loads(run)
        trainer = find_call(open_, made.where, {name: value}, "Trainer")[1]
        if name == "val_check_interval" and "accumulate_grad_batches" in scopes.words(trainer):
            raise Refusal("`val_check_interval` counts batches, and this run's steps hold several")

    results, steps = rarer.fewer_evaluations(run, value / now), known_steps(run) / max(saves, 1)
    if saves:
        lost = rarer.fewer_saves(run, steps * value / now, steps).why
        why = f"{results.why}. Lightning saves when it validates, so {lost}"
        results = differ(why, "evaluations", "saves", period=results.period)
    advice = f"Evaluate {value // now} times less often."
    edit = Edit(advice, _setting(made, {name: value}, check), results, rarer.SAME_LENGTH)
    try:
        rarer.check_callbacks(run, "plateau", "monitors")
    except Refusal as refusal:
        advice = "Validate on fewer examples, with `limit_val_batches`, or less often if nothing "
        return Fix(f"{advice}needs each result. As it is, {refusal}.", edit=edit)
    return _passing(run, made, {name: value}, advice, edit)
