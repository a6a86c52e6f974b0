"""No log, report or route holds a word that was private to the script. Each starts with "zq"."""

import gzip
import re

import pytest

import tb_steptime
from tb_steptime.formats.proto.planes import pb
from tests.builders import command, line_samples, ns, save_records
from tests.builders import recorded as made_up
from tests.plugin.serving import serve
from tests.recorder.harness import line_of, recorded

SCRIPT = "private_words.py"
TABLES = ("layers", "steps", "saves", "findings", "budget", "fits", "code")


def unpacked(data):
    is_packed = isinstance(data, bytes) and data.startswith(b"\x1f\x8b")
    return gzip.decompress(data) if is_packed else data


def words_in(data):
    return {word.decode() for word in re.findall(rb"zq[A-Z][a-z]{2,}\w*", unpacked(data))}


def all_that_is_shown(logs):
    reports = [["--format", form] for form in ("text", "json", "markdown", "html")]
    reports += [["--full"]]
    reports += [["--format", "csv", "--table", table] for table in TABLES]
    commands = [["report", logs, *options] for options in reports]
    commands += [["compare", logs, logs], ["fix", logs], ["merge", logs, "-o", "-"]]
    shown = {" ".join(map(str, argv)): "".join(command(*argv)[1:]) for argv in commands}
    get = serve(logs)
    (run,) = get("runs")["runs"]
    routes = ("run_table", "overview", "summary", "steps", "layer_series", "layers", "pipeline")
    for route in (*routes, "code", "timeline", "trace", "patch"):
        shown[route] = str(unpacked(get(route, run=run)))
    shown["compare"] = str(get("compare", run=run, base=run))
    for number in range(len(tb_steptime.load(logs)[0].saves)):
        shown[f"save {number}"] = str(get("save", run=run, id=number))
    return shown


def leaks(shown):
    return {name: found for name, text in shown.items() if (found := words_in(text.encode()))}


@pytest.mark.parametrize(
    "stack", ["tf1", *(pytest.param(name, marks=pytest.mark.long) for name in ("tf2", "torch"))]
)
def test_a_run_stores_and_shows_none(tmp_path, stack):
    logs, arguments = tmp_path / "logs", [stack, tmp_path, "-p", "zqCommandLine"]
    options, env = ["--trace-every", "2"], {"API_TOKEN": "zqEnvironment"}
    log = recorded(logs, stack, SCRIPT, *arguments, options=options, env=env, status=1).log
    files = [path for path in logs.rglob("*") if path.is_file()]
    assert {path: words_in(path.read_bytes()) for path in files} == {path: set() for path in files}
    shown = all_that_is_shown(logs)
    assert leaks(shown) == {}
    # The places themselves are recorded.
    assert log.traces() if stack == "tf1" else log.all("capture") and log.saves()
    assert stack == "tf1" or [one for one in log.all("compile") if one["changed"]]
    assert 'raise ValueError("" + sys.argv[-1])' in shown[f"report {logs} --format text"]
    assert log.all("crash", error="ValueError", where=line_of(SCRIPT, "zqMessage"))


@pytest.mark.parametrize(("folder", "left"), [("steptime", set()), ("train", {"zqFile", "zqBlob"})])
def test_an_older_profile_of_ours_shows_no_data_file(tmp_path, folder, left):
    space = pb.Space()
    plane = space.planes.add(name=b"/host:CPU")
    for key, name in enumerate([b"Open", b"LoadBufferFromGCS gs://zqBlob"], start=200):
        plane.events.add(key=key).value.name = name
    for key, name in enumerate([b"filename", b"zqFile", b"kind", b"kept"], start=200):
        plane.stat_names.add(key=key).value.name = name
    line = plane.lines.add(name=b"thread")
    for key in (200, 201):
        event = pb.Event(metadata=key, offset=key * 10**6, duration=10**5)
        for stat, text in ((200, 201), (202, 203)):
            event.stats.add(key=stat, reference=text)
        line.events.append(event.SerializeToString())
    file = tmp_path / folder / "plugins/profile/one/host.xplane.pb"
    file.parent.mkdir(parents=True)
    file.write_bytes(space.SerializeToString())
    merged = command("merge", tmp_path, "-o", "-")[1]
    assert words_in(merged.encode()) == left and '"kind":"kept"' in merged


def test_an_older_log_that_holds_them_shows_none(tmp_path):
    url = "https://zqUser:zqPassword@host/model.pt?sig=zqQuery"
    begin, end = save_records(0, 2, 3, path=url, error="OSError: zqSaveError")
    change = {"argument": "x['zqKey']", "was": "'zqWas'", "now": "'zqNow'", "how": "value"}
    compile_ = {"type": "compile", "function": "f", "duration_ns": 10**9, "changed": [change]}
    lines = {"t.py:1": 'connect("db", "zqLiteral")  # zqComment', "t.py:2": 'fail(f"zqCutOff'}
    more = [
        *(begin | {"path": url}, end),
        *(compile_ | {"start": ns(n), "count": n, "defined": "t.py:3"} for n in range(3, 9)),
        {"type": "source", "hashes": {"t.py": None}, "lines": lines},
        line_samples(1, 9, ("gap", 5, "t.py:1", "python")),
        {
            "type": "notice",
            "time": ns(3),
            "text": "saves are no longer recorded (KeyError: zqNote)",
        },
        {"type": "crash", "time": ns(11), "error": "ValueError: zqMessage", "where": "t.py:2"},
    ]
    made_up(tmp_path, [0.1] * 100, more=more, born={"argv": ["t.py", "-p", "zqArgument"]})
    shown = all_that_is_shown(tmp_path)
    assert leaks(shown) == {}
    for kept in ('connect("", "")', "https://host/model.pt", "(KeyError)", "`x['']`", "OSError"):
        assert any(kept in text for text in shown.values()), kept
