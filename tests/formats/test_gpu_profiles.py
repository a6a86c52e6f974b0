"""Made-up GPU profiles, with what real ones have: a host that runs ahead, CUDA graphs, and gaps."""

import pytest

from tb_steptime.formats.proto import hlo, planes
from tests.builders import T0, command, op_us, report, rows, run_metadata

STREAM = "Stream #7(Compute)"


def write(path, host, device, program=None, **space):
    """Each plane is a dict of lines, and each event a name, a start, a duration and stats."""
    message = planes.pb.Space(**space)
    listed = {"/host:CPU": host, "/device:GPU:0": device, "/host:metadata": {}}
    for name, lines in listed.items():
        plane, ids = message.planes.add(name=name), {}

        def number(table, text, ids=ids):
            if (id(table), text) not in ids:
                ids[id(table), text] = len(ids) + 1
                table.add(key=len(ids)).value.name = text
            return ids[id(table), text]

        events, stat_names = plane.events, plane.stat_names
        if program and not lines:
            number(events, "jit_step(1)")
            events[0].value.stats.add(key=number(stat_names, "Hlo Proto"), bytes=program)
        for at, (thread, spans) in enumerate(lines.items()):
            line = plane.lines.add(id=at, name=thread, time=T0 * 10**9)
            for label, start, duration, stats in spans:
                event = planes.pb.Event(
                    metadata=number(events, label), offset=start * 10**6, duration=duration * 10**6
                )
                for key, value in stats.items():
                    typed = {"uint": value} if type(value) is int else {"text": str(value)}
                    event.stats.add(key=number(stat_names, key), **typed)
                line.events.append(event.SerializeToString())
    path = path / "host.xplane.pb"
    path.write_bytes(message.SerializeToString())
    return path


def steps(count):
    return [("train", 100 * n, 90, {"step_num": n}) for n in range(1, count + 1)]


@pytest.mark.parametrize("kind", [int, str])
def test_a_kernel_belongs_to_the_step_that_launched_it(kind, tmp_path):
    launches = [("cuLaunchKernel", 100 * n + 5, 5, {"correlation_id": kind(n)}) for n in (1, 2, 3)]
    kernels = [
        ("gemm", start, duration, {"correlation_id": n, "tf_op": "dense/MatMul:MatMul"})
        for n, start, duration in ((1, 120, 300), (2, 420, 200), (3, 620, 100))
    ]
    run = report(write(tmp_path, {"python": steps(3), "launcher": launches}, {STREAM: kernels}))
    assert [trace["op_us"] for trace in run["traces"]] == [300, 200, 100]
    assert [trace["duration_us"] for trace in run["traces"]] == [320, 200, 100]


def test_the_derived_lane_of_xla_ops_does_not_count_again(tmp_path):
    stats = {"hlo_op": "fusion.1", "name": "net/dense/MatMul"}
    lanes = {STREAM: [("fusion_1", 110, 50, stats)], "XLA Ops": [("fusion.1", 110, 50, stats)]}
    run = report(write(tmp_path, {"python": steps(1)}, lanes))
    assert op_us(rows(run)["net/dense"]) == 50


def test_the_kernels_of_a_cuda_graph_keep_their_layers(tmp_path):
    program = hlo.pb.Hlo()
    fusion = program.module.computations.add(id=1).instructions.add(name="loop_add_fusion.3")
    fusion.opcode, fusion.metadata.op_name = "fusion", "net/norm/add"
    stats = {"hlo_op": "command_buffer_2", "program_id": 1}
    kernels = [("loop_add_fusion_3", 110, 20, stats), ("ncclDevKernel_AllReduce", 130, 40, stats)]
    path = write(tmp_path, {"python": steps(1)}, {STREAM: kernels}, program.SerializeToString())
    found = rows(report(path))
    assert (op_us(found["net/norm"]), op_us(found["(communication)"])) == (20, 40)


@pytest.mark.parametrize("field", ["errors", "warnings"])
def test_dropped_events_are_reported(tmp_path, field):
    path = write(tmp_path, {"python": steps(1)}, {}, **{field: ["Dropped 12 activity events"]})
    assert "the profiler reports: Dropped 12 activity events" in command("report", path)[2]


def test_an_old_kernel_has_its_type_in_its_label(tmp_path):
    metadata = run_metadata(ops=[("conv", "Conv2D", 0, 9)], device="/gpu:0/stream:all")
    metadata.step_stats.dev_stats[0].node_stats[0].timeline_label = "conv:Conv2D regs:17 shm:0"
    (tmp_path / "step.run_meta").write_bytes(metadata.SerializeToString())
    assert report(tmp_path / "step.run_meta")["op_types"][0]["name"] == "Conv2D"


def test_an_eager_kernel_has_the_layer_that_launched_it(tmp_path):
    host = [
        *steps(1),
        ("steptime.layer", 105, 40, {"path": "net/dense", "phase": "backward"}),
        ("EagerLocalExecute: MatMul", 110, 10, {}),
        ("cuLaunchKernel", 112, 2, {"correlation_id": 1}),
    ]
    kernel = ("gemm", 150, 30, {"correlation_id": 1, "tf_op": "MatMul:MatMul"})
    dense = rows(report(write(tmp_path, {"python": host}, {STREAM: [kernel]})))["net/dense"]
    assert (dense["backward_us"], dense["host_us"], dense["python_us"]) == (30, 10, 30)


def test_a_product_that_goes_on_in_a_cpus_thread_pool_has_its_whole_time(tmp_path):
    def instruction(name, start, duration):
        return name, start, duration, {"hlo_op": name, "name": f"{name[:-2]}/MatMul"}

    first = [
        instruction("wide.1", 110, 5),
        instruction("narrow.2", 120, 8),
        ("end: narrow.2", 127, 0, {}),
    ]
    second = [("ThunkExecutor::Execute", 160, 20, {}), ("end: wide.1", 181, 0, {})]
    run = report(write(tmp_path, {"python": steps(1), "first": first, "second": second}, {}))
    assert [op_us(rows(run)[name]) for name in ("wide", "narrow")] == [160 - 110, 8]
