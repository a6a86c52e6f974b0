"""Serves the demo logs, and opens the tab once TensorBoard listens."""

from __future__ import annotations

import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

from tensorboard import program


def main() -> None:
    board = program.TensorBoard()
    logs = Path(__file__).resolve().parent.parent / "demo_logs"
    board.configure(["tensorboard", "--logdir", str(logs), *sys.argv[1:]])
    url = f"{board.launch()}#steptime"
    print(f"Step Time is at {url} (Ctrl-C stops it)", flush=True)
    webbrowser.open(url)
    with suppress(KeyboardInterrupt):
        threading.Event().wait()


if __name__ == "__main__":
    main()
