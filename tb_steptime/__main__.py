"""The `tb-steptime` command. Valid on Python 3.7, where it offers only `record`."""

from __future__ import annotations

import sys


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if argv[:1] == ["record"]:
        from .recorder.launch import main as record

        return record(argv[1:])
    if sys.version_info < (3, 10):
        print(
            "tb-steptime: on this Python only `tb-steptime record` works. To read, merge and show "
            "logs, install tb-steptime on Python 3.10 or later too.",
            file=sys.stderr,
        )
        return 2
    from .cli.app import run

    return run(argv)


if __name__ == "__main__":
    sys.exit(main())
