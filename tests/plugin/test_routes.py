import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

import pytest

from tb_steptime.plugin.plugin import parse_logdir_spec
from tb_steptime.store import spans
from tests.builders import US0, EventFile, own_events, run_metadata, write_series
from tests.plugin.serving import serve
from tests.support import ROOT, every

VIEWS = ["overview", "summary", "steps", "layer_series", "layers", "pipeline", "code", "timeline"]


@pytest.fixture
def get(tmp_path):
    write_series(tmp_path / "run")
    return serve(tmp_path)


def test_the_table_follows_the_selection(get):
    assert get("layers", run="run")["steps"] == 2  # without the warm-up
    assert get("layers", run="run", **{"from": 1.5})["steps"] == 1
    assert "nearest" in get("layers", run="run", **{"from": 0.4, "to": 0.5})["note"]
    assert [row["type"] for row in get("ops", run="run", name="dense")["rows"]] == [
        "MatMul",
        "MatMul",
        "ApplyAdam",
    ]


def test_stacked_wall_time_adds_up_to_each_step(get):
    series = get("layer_series", run="run", metric="wall")["series"]
    assert [
        sum(step) for step in zip(*(one["us"] for one in series), strict=True)
    ] == pytest.approx([352] * 3)


def test_search_steps_through_matches_and_wraps(get):
    starts = [-1]
    for _ in range(4):
        starts.append(get("find", run="run", search="applyadam", after=starts[-1])["start"])
    assert starts[1:] == pytest.approx([0.000302, 1.000302, 2.000302, 0.000302])
    assert get("find", run="run", search="(") is None


def test_the_download_is_the_selection_and_runs_no_filter(get):
    merged = json.loads(get("trace", run="run", jq="empty", **{"from": 0.5, "to": 1.5}))
    assert [event["ts"] - US0 for event in own_events(merged) if event["ph"] == "X"] == [
        1_000_000,
        1_000_101,
        1_000_302,
    ]


@pytest.mark.parametrize(
    ("route", "query", "status", "cause"),
    [
        ("overview", "", 400, "missing required field `run`"),
        ("overview", "run=../run", 404, "no such run: ../run"),
        ("trace", "run=/etc", 404, "no such run: /etc"),
        ("steps", "run=run&from=nan", 400, "from: Expected `float` >= -1000000000"),
        ("steps", "run=run&to=1e300", 400, "to: Expected `float` <= 1000000000"),
        ("steps", "run=run&points=many", 400, "points: Expected `float`"),
        ("steps", "run=run&from=2&to=1", 400, "to lies before from"),
        ("layers", "run=run&group=x", 400, "group: must be one of layer, type, class"),
        ("find", "run=run&backwards=2", 400, "backwards: Expected `bool`"),
        ("save", "run=run&id=0", 404, "no such save"),
        ("span", f"run=run&id={10**17}", 404, "no longer in this run"),
        ("span", "run=run&id=-1", 400, "id: Expected `int` >= 0"),
        ("span", "run=run&id=1.5", 400, "id: Expected `int`"),
        ("../__init__.py", "", 404, "no such route"),
        ("_run", "", 404, "no such route"),
    ],
)
def test_a_bad_request_is_told_the_cause(get, route, query, status, cause):
    assert cause in get(route, status, **dict(parse_qsl(query))).decode()


def test_text_stays_text_and_an_empty_argument_is_absent(get):
    assert get("timeline", run="run", search="null", to="")["lanes"][-1]["match"][0] is False


def test_every_view_of_a_run_without_data(tmp_path):
    EventFile(tmp_path / "empty")
    get = serve(tmp_path)
    assert every(get(route, run="empty") for route in VIEWS)
    assert get("compare", run="empty", base="empty")["step"]["verdict"] == "unknown"
    assert b"nothing to write" in get("trace", 400, run="empty")


@pytest.mark.parametrize("exact_up_to", [300_000, 100], ids=["from spans", "from blocks"])
def test_a_viewport_is_small_and_still_stands_for_every_span(tmp_path, monkeypatch, exact_up_to):
    monkeypatch.setattr(spans, "EXACT_UP_TO", exact_up_to)
    ops = [(f"l{n % 9}/x{n}", "Mul", 10 * n, 3) for n in range(20_000)]
    (tmp_path / "t.pb").write_bytes(run_metadata(US0, ops).SerializeToString())
    get = serve(tmp_path)
    for group in ("device", "layer"):
        view = get("timeline", run=tmp_path.name, group=group, resolution=0.001)
        counts = [
            count for lane in view["lanes"] if lane["kind"] == "ops" for count in lane["count"]
        ]
        assert (sum(counts), len(counts) < 1000) == (20_000, True)
    close = get("timeline", run=tmp_path.name, resolution=1e-7, **{"from": 0.1, "to": 0.100095})
    assert [close["strings"][n] for n in close["lanes"][-1]["name"]][:2] == [
        "l1/x10000",
        "l2/x10001",
    ]


def test_eight_clients_at_once_get_the_same_answers():
    get = serve(ROOT / "demo_logs")

    def browse(_):
        return [get(route, run=run) for run in get("runs")["runs"] for route in VIEWS[1:]]

    get("layers", run="healthy")
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(browse, range(8)))
    assert len(answers[0]) == 70
    assert [len(json.dumps(answer)) for answer in answers] == pytest.approx(
        [len(json.dumps(answers[0]))] * 8, rel=0.01
    )


def test_logdir_spec():
    assert parse_logdir_spec(r"a:/x:y,/b:c,gs://d/e,n:s3://f,g,C:\h") == [
        ("a", "/x:y"),
        (None, "/b:c"),
        (None, "gs://d/e"),
        ("n", "s3://f"),
        (None, "g"),
        (None, r"C:\h"),
    ]
