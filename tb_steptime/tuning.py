"""Settings for a process that is ours alone: the command, or one of its workers."""

from __future__ import annotations

import gc
import os
import sys


def tune_process() -> None:
    """Call it before NumPy is imported."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads would spin, and we need no BLAS
    gc.set_threshold(200_000)  # reading makes many objects, and hardly a cycle
    # After freeing a block, glibc reuses smaller ones instead of faulting their pages in anew.
    bytes(8 << 20)
    sys.setswitchinterval(0.0005)  # the thread that feeds a worker must not wait for one that works
