"""Logs of many ranks whose every wait is known."""

from tests.builders import ns, recorded

COMPUTE, TRANSFER, LINE = 0.1, 0.01, "train.py:7"


def write(directory, ranks, delay, steps=40, per_host=8, skew=lambda rank: 0):
    """Before each step, a rank spends `delay(rank, step)` seconds at `LINE`."""
    longest = [max(delay(rank, step) for rank in range(ranks)) for step in range(steps)]
    for rank in range(ranks):
        own = [delay(rank, step) if step else 0 for step in range(steps)]
        blocked = [TRANSFER + (longest[step] - own[step]) * bool(step) for step in range(steps)]
        time, arrivals, samples = 1.0, [], []
        for late, held in zip(own, blocked, strict=True):
            samples += [(time + late / 2, late, 0), (time + late + COMPUTE / 2, COMPUTE, 1)]
            arrivals.append(time + late + COMPUTE)
            time += late + COMPUTE + held + 0.001
        since = {"since": ns(skew(rank))}
        times, lengths, places = zip(*(one for one in samples if one[1]), strict=True)
        more = [
            {"type": "group", "name": "0/0", "ranks": list(range(ranks))},
            {"type": "collective_site", "id": 0, "op": "all_reduce", "group": "0/0"},
            {"type": "collectives", **since, "after_ns": _ns(arrivals), "site": [0] * steps}
            | {
                "number": list(range(1, steps + 1)),
                "bytes": [4] * steps,
                "duration_ns": _ns(blocked),
            },
            {
                "type": "moments",
                **since,
                "after_ns": _ns(times),
                "ns": _ns(lengths),
                "place": places,
            }
            | {
                "places": [
                    ["gap", LINE, "python", "time.sleep"],
                    ["train", "train.py:9", "forward", None],
                ]
            },
        ]
        recorded(
            directory,
            [COMPUTE + held + 0.001 for held in blocked],
            [*own[1:], 0],
            more,
            task=f"worker:{rank}",
            pid=rank + 1,
            start=skew(rank),
            born={"host": f"node{rank // per_host}"},
        )
    return directory


def _ns(seconds):
    return [round(one * 1e9) for one in seconds]
