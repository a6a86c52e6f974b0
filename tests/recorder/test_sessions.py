"""Graph mode, on TensorFlow 1.15 and through `tf.compat.v1`."""

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.recorder.harness import line_of, recorded


@pytest.fixture(scope="module", params=["tf1", pytest.param("tf2", marks=pytest.mark.long)])
def run(request, tmp_path_factory):
    logdir = tmp_path_factory.mktemp("sessions")
    return recorded(logdir, request.param, "sessions.py", logdir, options=["--trace-every", "2"])


def traces_of(log, steps):
    return [trace for trace in log.traces() if trace.step in {step.number for step in steps}]


def test_a_step_has_the_kind_of_what_it_runs(run):
    kinds = [step.kind for step in run.log.part("kinds").steps()]
    assert kinds == ["init", "train", "eval", "predict", "summary", "input", "other"]


def test_steps_take_the_global_step(run):
    numbers = [step.number for step in run.log.part("resume").steps("train")]
    assert numbers == list(range(501, run.printed["global_step"] + 1))


def test_a_save_and_a_load_hold_their_calls(run):
    save, load = run.log.part("resume").saves()
    assert (save["kind"], save["api"], save["step"]) == ("save", "Saver.save", 500)
    assert save["where"] == line_of("sessions.py", "saver.save(")
    assert save["bytes"] == sum(file.stat().st_size for file in run.logdir.glob("model-500.*"))
    assert (save["variables"], save["call_count"], save["first_calls"]) == (2, 1, 1)
    assert 0 < save["call_ns"] == save["calls"][0][1] <= save["duration_ns"]
    assert (load["kind"], load["caller"].removeprefix("Saver.")) == ("load", "restore")
    assert not any("save" in step.name for step in run.log.steps())


def test_a_failed_load_raises_and_is_recorded(run):
    (load,) = run.log.part("failure").saves()
    assert run.printed["raised"] and load["error"].startswith("ValueError")


@pytest.mark.parametrize("part", ["callable", "plain options", "block"])
def test_every_other_step_is_traced(run, part):
    steps = run.log.part(part).steps()
    traced = [step for step in steps if step.traced]
    assert [step.kind for step in steps] == ["train"] * 4
    assert len(traced) == 2
    assert {trace.step for trace in traces_of(run.log, steps)} == {step.number for step in traced}


def test_our_trace_stays_out_of_the_users_metadata(run):
    assert not run.printed["leaked"]


def test_the_users_traces_are_marked_and_some_are_kept(run):
    steps = run.log.part("own trace").steps()
    assert [step.traced for step in steps] == [1] * 4
    assert len(traces_of(run.log, steps)) == 2


def test_nothing_is_traced_while_the_users_profiler_runs(run):
    steps = run.log.part("own profiler").steps()
    assert [step.traced for step in steps] == [1] * 4
    assert not traces_of(run.log, steps)


def test_a_loader_thread_makes_no_steps(run):
    assert not run.log.part("loader thread").steps()


def test_growth_names_the_line_and_the_ops(run):
    growth = run.log.all("growth", where=line_of("sessions.py", "tf.reduce_max"))
    assert sum(each["steps"] for each in growth) == 10
    assert sum(each["types"]["Max"] for each in growth) == 10
    assert growth[-1]["function"].startswith("reduce_max")
    assert growth[-1]["total"] == run.log.all("sample")[-1]["graph_ops"] == run.printed["graph_ops"]


def test_stages_form_a_chain(run):
    source, mapped, repeated, batched = run.log.stages()[:4]
    assert [stage["input"] for stage in (source, mapped, repeated, batched)] == [
        None,
        *(stage["name"] for stage in (source, mapped, repeated)),
    ]
    assert (mapped["type"], mapped["function"]) == ("map", "double")
    assert mapped["defined"] == line_of("sessions.py", "def double")
    assert "Sqrt" in mapped["op_types"]


def test_tensorboard_shows_the_graph_and_its_traces(run):
    events = EventAccumulator(str(run.log.folder)).Reload()
    assert "weights" in {node.name for node in events.Graph().node}
    devices = events.RunMetadata("train_502").step_stats.dev_stats
    assert any("MatMul" in node.node_name for device in devices for node in device.node_stats)
