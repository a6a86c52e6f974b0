"""Runs one of the loops of `overhead.py`: python loop.py FUNCTION WIDTH STEPS."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
import overhead

getattr(overhead, sys.argv[1])(int(sys.argv[2]))(int(sys.argv[3]))
