"""Several processes in one directory: ranks, resumes, and runs of their own."""

import json

import pytest
from werkzeug.test import Client

import tb_steptime
from tb_steptime.plugin.routes import Routes
from tests.builders import (
    T0,
    US0,
    EventFile,
    command,
    recorded,
    report,
    save_records,
    timeline,
    write_trace,
)


def budget(run):
    return {part["id"]: part["seconds"] for part in run["budget"]["parts"]}


def train(directory, steps, seconds=1.0, **more):
    recorded(directory, [seconds] * steps, [0] * steps, **more)


@pytest.fixture
def twice(tmp_path):
    train(tmp_path / "logs", 40, 0.1)
    train(tmp_path / "logs", 30, 0.3, pid=2, start=100)
    return tmp_path / "logs"


def test_training_again_from_the_start_is_a_new_run(twice):
    run = report(twice)
    assert (run["steps"]["count"], run["duration_s"], run["restarts"]) == (
        30,
        pytest.approx(10),
        [],
    )
    (notice,) = run["notices"]
    assert "another run" in notice and "add @1 to the directory's path" in notice
    (first,) = tb_steptime.load(f"{twice}@1")
    assert (first.name, len(first.steps)) == ("logs@1", 40)
    assert report(f"{twice}@2")["steps"]["count"] == 30


def test_a_second_recording_no_longer_hides_a_slowdown(twice):
    status, out, _ = command("compare", f"{twice}@1", twice, "--max-slowdown", "50%")
    assert status == 1 and "+200.0%" in out


def test_a_run_that_is_not_there_is_an_error(twice):
    status, _, err = command("report", f"{twice}@3")
    assert status == 2 and "holds 2 runs, so there is no logs@3" in err


def test_a_directory_may_have_such_a_name_itself(tmp_path):
    train(tmp_path / "logs", 5)
    train(tmp_path / "logs@1", 7)
    assert report(tmp_path / "logs@1")["steps"]["count"] == 7


def test_the_tab_lists_them_all(twice):
    client = Client(Routes([(None, str(twice.parent))], []))

    def get(query):
        return client.get(f"/data/plugin/steptime/{query}")

    while get("runs").json["scanning"]:
        pass
    assert get("runs").json["runs"] == ["logs", "logs@1"]
    assert len(get("steps?run=logs@1").json["start"]) == 40
    assert len(get("steps?run=logs").json["start"]) == 30
    assert get("steps?run=logs@3").status_code == 404


@pytest.fixture
def resumed(tmp_path):
    """The first attempt saves after step 59, and dies after step 99."""
    recorded(
        tmp_path,
        [1.0] * 100,
        [0] * 59 + [2] + [0] * 40,
        save_records(0, 61, 2, step=59, path="c/a"),
    )
    return tmp_path


LOAD = save_records(0, 200.2, 0.5, "load", path="/home/c/a")


@pytest.mark.parametrize("how", [{"first": 60}, {"more": LOAD}], ids=["by numbers", "by its load"])
def test_a_resume_stays_one_run_with_its_downtime_and_repeated_steps(resumed, how):
    train(resumed, 90, pid=2, start=200, **how)
    run = report(resumed)
    assert (run["steps"]["count"], run["notices"]) == (150, [])
    (restart,) = run["restarts"]
    assert (restart["step"], restart["repeated_steps"], restart["start"]) == (60, 40, T0 + 200)
    assert (budget(run)["downtime"], budget(run)["repeated"]) == (97, 40)
    assert (budget(run)["compute"], sum(budget(run).values())) == (150, 291)
    assert [fit["steps"] for fit in run["fits"]] == [100, 90]
    assert "resumed at step 60" in command("report", resumed, "--full")[1]

    part = report(resumed, "--steps", "70:80")
    assert (part["steps"]["count"], part["duration_s"]) == (11, 11)
    across = report(resumed, "--steps", "50:70")
    assert (across["steps"]["count"], budget(across)["compute"]) == (21, 21)


def test_loading_ones_own_checkpoint_in_the_end_is_no_resume(resumed):
    more = [*save_records(0, 205, 0.1, path="c/a"), *save_records(1, 209, 0.1, "load", path="c/a")]
    train(resumed, 10, pid=2, start=200, more=more)
    assert report(resumed)["steps"]["count"] == 10


def test_two_runs_from_the_same_pretrained_model_are_two_runs(tmp_path):
    for pid in (1, 2):
        load = save_records(0, 100 * pid + 0.1, 0.5, "load", path="pretrained")
        train(tmp_path, 10, pid=pid, start=100 * pid, first=5000, more=load)
    assert report(tmp_path)["duration_s"] == 11


def test_ranks_that_run_together_are_one_run_also_after_a_restart(tmp_path):
    for rank in (0, 1):
        train(tmp_path, 20, pid=1 + rank, task=f"worker:{rank}")
        train(tmp_path, 20, pid=3 + rank, task=f"worker:{rank}", start=50, first=15)
    run = report(tmp_path)
    assert (run["steps"]["count"], len(run["restarts"]), run["notices"]) == (35, 1, [])


def test_two_jobs_side_by_side_are_two_runs(tmp_path):
    train(tmp_path, 20)
    train(tmp_path, 10, pid=2, start=3)
    assert [report(f"{tmp_path}@{job}")["steps"]["count"] for job in (1, 2)] == [20, 10]
    assert len(report(tmp_path)["notices"]) == 1


@pytest.mark.parametrize(
    ("second", "runs"), [(range(0, 50, 10), 2), (range(100, 500, 100), 2), (range(40, 90, 10), 1)]
)
def test_plain_logs_resume_by_their_step_numbers(tmp_path, second, runs):
    for start, steps in ((0, range(0, 50, 10)), (1000, second)):
        log = EventFile(tmp_path, f"events.out.tfevents.{T0 + start}.host", start)
        for at, step in enumerate(steps):
            log.scalar(start + at + 1, step)
    run = json.loads(command("report", tmp_path, "--format", "json")[1])["runs"][0]
    assert (len(run["notices"]), len(run["restarts"])) == (runs - 1, 2 - runs)


@pytest.mark.parametrize("child", [{"parent": 1}, {"parent": 5}], ids=["child", "grandchild"])
def test_a_parent_that_trains_is_one_run_with_its_child(tmp_path, child):
    train(tmp_path, 20)
    train(tmp_path, 0, pid=5, start=2, idle=20, born={"parent": 1})
    train(tmp_path, 10, pid=2, start=3, born=child)
    run = report(tmp_path)
    assert [fit["steps"] for fit in run["fits"]] == [20, 10]
    assert not any("another run" in notice for notice in run["notices"])


def test_two_launches_with_the_same_pids_are_two_runs(tmp_path):
    for start, steps in ((0, 20), (100, 15)):
        train(tmp_path, 0, start=start, idle=30)
        train(tmp_path, steps, pid=2, start=start + 1, born={"parent": 1, "uid": str(start)})
    assert [report(f"{tmp_path}@{job}")["steps"]["count"] for job in (1, 2)] == [20, 15]
    assert command("report", f"{tmp_path}@3")[0] == 2


def test_programs_around_the_training_neither_hide_nor_split_it(tmp_path):
    train(tmp_path, 0, pid=2, born={"command": 1})
    train(tmp_path, 20, pid=3, start=7, born={"command": 1})
    train(tmp_path, 0, pid=4, start=40, born={"command": 1})
    run = report(tmp_path)
    assert (run["duration_s"], run["notices"], run["verdict"]["state"]) == (21, [], "no-fault")


def test_traces_a_day_apart_are_runs_of_their_own(tmp_path):
    for day, count in ((0, 3), (2, 2), (1500, 4)):
        for step in range(count):
            start = US0 + (day * 86_400 + step) * 10**6
            write_trace(tmp_path / f"day{day}_{step}.json", timeline(start))
    runs = [report(f"{tmp_path}{job}") for job in ("@1", "@2", "@3", "")]
    assert [(len(run["traces"]), round(run["duration_s"])) for run in runs] == [
        (3, 2),
        (2, 1),
        (4, 3),
        (4, 3),
    ]
    assert ["add @1" in runs[3]["notices"][0], "add @2" in runs[3]["notices"][1]] == [True, True]


def test_processes_that_one_command_runs_side_by_side_are_one_run(tmp_path):
    for pid, start in ((2, 0), (3, 1), (4, 100)):
        train(tmp_path, 20, pid=pid, start=start, born={"command": 1})
    assert [len(report(f"{tmp_path}@{job}")["fits"]) for job in (1, 2)] == [2, 1]
