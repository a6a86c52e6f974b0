"""A real S3-compatible server and a real Dask cluster, both on loopback."""

import os
import shutil
import signal
import threading
import time

import fsspec
import pytest

import tb_steptime
from tb_steptime.formats.io.cache import Cache
from tests.builders import US0, EventFile, command, report, run_metadata, write_series
from tests.support import every


@pytest.fixture
def bucket(monkeypatch):
    """The file system, and the bytes of every object that the server has sent."""
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    backend, sent = DomainDispatcherApplication(create_backend_app), []

    def counting(environ, start_response):
        body = b"".join(backend(environ, start_response))
        if environ["REQUEST_METHOD"] == "GET" and "tfevents" in environ["PATH_INFO"]:
            sent.append(len(body))
        return [body]

    server = make_server("127.0.0.1", 0, counting, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    files = fsspec.filesystem("s3", use_listings_cache=False)
    files.mkdir("logs")
    yield files, sent
    files.rm("logs", recursive=True)  # the objects and the clients would outlive their server
    files.clear_instance_cache()
    server.shutdown()


def test_logs_on_an_object_store_are_read_in_ranges(tmp_path, bucket):
    files, sent = bucket
    write_series(tmp_path / "run")
    log = EventFile(tmp_path / "run")
    log.add(1, graph_def=os.urandom(6 << 20))
    files.put(str(tmp_path / "run"), "logs/run", recursive=True)
    assert report("s3://logs")["layers"] == report(tmp_path)["layers"]
    assert tb_steptime.merge("s3://logs/run/timeline_*", tmp_path / "out.json").spans == 9

    log.trace(9, 9)
    files.put_file(str(log.path), f"logs/run/{log.path.name}")
    sent.clear()
    assert report("s3://logs")["steps"]["traced"] == 4
    assert 0 < sum(sent) < 1 << 20
    assert "no such file" in command("report", "s3://logs/absent")[2]


@pytest.mark.long
def test_a_cluster_that_loses_a_worker_gives_the_same_tables(tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    ops = [(f"gradients/l{n % 40}/x{n}_grad/Mul", "Mul", 10 * n, 1 + n % 7) for n in range(4000)]
    (tmp_path / "logs").mkdir()
    for step in range(60):
        data = run_metadata(US0 + step * 10**6, ops).SerializeToString()
        (tmp_path / "logs" / f"step_{step}.pb").write_bytes(data)
    monkeypatch.setenv("STEPTIME_CACHE", str(tmp_path / "cache"))
    cache, killed_at = Cache().directory, []

    def kill_midway(pid):
        deadline = time.monotonic() + 120
        while len(list(cache.glob("*.part"))) < 5 and time.monotonic() < deadline:
            time.sleep(0.01)
        os.kill(pid, signal.SIGKILL)
        killed_at.append(len(list(cache.glob("*.part"))))

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client:
        killer = threading.Thread(target=kill_midway, args=[min(client.run(os.getpid).values())])
        killer.start()
        assert command("index", tmp_path / "logs", "--scheduler", cluster.scheduler_address)[0] == 0
        killer.join()
    assert 5 <= killed_at[0] < 60 == len(list(cache.glob("*.part")))
    (clustered,) = tb_steptime.load(tmp_path / "logs")
    tables = clustered.spans, clustered.layers, clustered.steps
    shutil.rmtree(cache)
    (local,) = tb_steptime.load(tmp_path / "logs")
    assert every(
        a.equals(b) for a, b in zip(tables, (local.spans, local.layers, local.steps), strict=True)
    )
