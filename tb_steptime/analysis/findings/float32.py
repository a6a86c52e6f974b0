"""A busy GPU with tensor cores multiplies in float32. That may be intended, so it's not a fault."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...model import records, units
from ...store.run import Run
from .. import fixes, layers
from ..selection import sample
from ..steps import typical_step
from .finding import Finding, Focus, Found, with_fix

ID = "float32"
NEEDS = ("recorder", "gpu")
_SHARE = 0.5
_BUSY = 0.6  # of a step; a GPU that is mostly idle gains nothing
_TENSOR_CORES, _BFLOAT16 = 7, 8  # CUDA's compute capability


def find(run: Run, earlier: Sequence[Finding]) -> Iterator[Found]:
    gpus = (one.values for one in run.records(records.Option) if one.name == "gpu")
    told = (gpu.get("capability") for gpu in gpus if gpu.get("tensor_cores", True))
    capability = next((value for value in told if type(value) is int), 0)
    rows, busy = layers.table(run).rows, sample(run).windows["device_busy"].drop_nulls()
    whole = sum(row.op_us for row in rows)
    if capability < _TENSOR_CORES or not whole or busy.is_empty():
        return
    products = [row for row in rows if row.flops and row.dtype == "float32"]
    share = sum(row.forward_us + row.backward_us for row in products) / whole
    if share < _SHARE or float(busy.sum()) / len(busy) < _BUSY * typical_step(run):
        return
    finding = Finding(
        id=ID,
        subject="float32",
        summary=f"Matrix products in float32 take {units.percent(share)} of the GPU's time, and "
        "this GPU has tensor cores for half precision.",
        cost_s=0,
        severity="info",
        evidence=f"{units.counted(len(products), 'layer')} with matrix products or convolutions "
        f"output float32, such as `{products[0].name}`. The saving from half precision was not "
        "measured.",
        focus=Focus("layers", layer=products[0].name),
    )
    yield with_fix(finding, fixes.for_float32(capability >= _BFLOAT16))
