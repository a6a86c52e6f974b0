"""A URL's user, password and query open the file, and appear in no output."""

import base64
import re
import threading

import pytest
from werkzeug.serving import make_server
from werkzeug.utils import send_from_directory
from werkzeug.wrappers import Request, Response

import tb_steptime
from tests.builders import EventFile, command, report, timeline, write_trace
from tests.plugin.serving import serve

LOG = "events.out.tfevents.1700000000.host"
SECRETS = re.compile("walrus|heron|marmot")


@pytest.fixture
def url(tmp_path):
    write_trace(tmp_path / "timeline_3.json", timeline())
    (tmp_path / "cut_trace.json").write_text((tmp_path / "timeline_3.json").read_text()[:-30])
    (tmp_path / "bad.json").write_text("{}")
    log = EventFile(tmp_path, LOG)
    log.trace(1, 1)
    log.checkpoint(2, 1)

    @Request.application
    def files(request):
        login = "Basic " + base64.b64encode(b"walrus:heron").decode()
        is_allowed = request.headers.get("Authorization") == login and "sig" in request.args
        if not is_allowed or "forbidden" in request.path:
            return Response(status=403)
        return send_from_directory(tmp_path, request.path[1:], request.environ)

    server = make_server("127.0.0.1", 0, files, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://walrus:heron@127.0.0.1:{server.port}/{{}}?sig=marmot/marmot4711".format
    server.shutdown()


@pytest.mark.parametrize("name", ["timeline_3.json", "cut_trace.json", LOG])
def test_no_report_merge_or_route_shows_them(url, name):
    (trace,) = report(url(name))["traces"]
    assert trace["step"] == {"timeline_3.json": 3, "cut_trace.json": 0, LOG: 1}[name]
    said = [command("report", url(name), "--format", f) for f in ("text", "json", "html")]
    said += [command("compare", url(name), url(name)), command("merge", url(name), "-o", "-")]
    assert [status for status, *_ in said] == [0] * 5
    get = serve(url(name))
    while (listed := get("runs"))["scanning"]:
        pass
    (run,) = listed["runs"]
    while (overview := get("overview", run=run))["progress"]:
        pass
    for one in (*said, listed, overview, get("trace", run=run, format="json")):
        assert SECRETS.findall(str(one)) == []


@pytest.mark.parametrize("name", ["absent.json", "forbidden.json", "bad.json"])
def test_no_error_shows_them(url, name):
    with pytest.raises(tb_steptime.StepTimeError, match=name) as raised:
        tb_steptime.load(url(name))
    said = [command("report", url(name)), command("merge", url(name), "-o", "-")]
    assert [status for status, *_ in said] == [2, 2]
    assert SECRETS.findall(f"{said} {raised.value} {raised.value!r}") == []
