"""Rewrites the manual's tables that are made from the code.

Each stands between the lines `<!-- begin: MARKER -->` and `<!-- end: MARKER -->`.
"""

from __future__ import annotations

import re
from argparse import Action
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import starmap
from pathlib import Path
from typing import get_args

from tb_steptime.cli import app
from tb_steptime.diagnosis.remedies import REMEDIES, Remedy
from tb_steptime.model import records
from tb_steptime.recorder import launch

ROOT = Path(__file__).resolve().parent.parent


def table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows)
    lines = [f"| {' | '.join(row)} |" for row in (header, *cells)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def record_table() -> str:
    def row(kind: type) -> list[str]:
        if not kind.__doc__:
            raise ValueError(f"records.{kind.__name__} has no docstring")
        keys = (f"`{key}`" for key in kind.__struct_encode_fields__)
        others = ", ".join(key for key in keys if key not in kind.__doc__)
        return [f"`{kind.__struct_config__.tag}`", kind.__doc__, others]

    return table(["type", "meaning", "other keys"], map(row, get_args(records.Record)))


def finding_table() -> str:
    def row(name: str, remedy: Remedy) -> list[str]:
        bar = f"{remedy.bar.share:.0%}, {remedy.bar.seconds:g} s" if remedy.bar else ""
        return [f"`{name}`" + "*" * ("recorder" not in remedy.needs), remedy.cause, bar]

    return table(["id", "cause", "threshold"], starmap(row, sorted(REMEDIES.items())))


def command_tables() -> str:
    """An option that several commands share has one row, in a table of its own."""

    def row(action: Action) -> tuple[str, str]:
        value = action.metavar or ",".join(action.choices or ())
        value += "..." * (action.nargs == "+")
        usage = f"{action.option_strings[0]} {value}".strip()
        return f"`{usage}`", action.help.replace("%%", "%")

    parsers = app._parser()._subparsers._group_actions[0].choices | {"record": launch._parser()}
    users: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, parser in parsers.items():
        for action in parser._actions:
            if action.option_strings and action.dest != "help":
                users[row(action)].append(name)
    parts = []
    for name, parser in parsers.items():
        purpose = parser.description.rstrip(".")
        own = (option for option, names in users.items() if names == [name])
        parts += [f"## {name}", f"{purpose[0].upper()}{purpose[1:]}."]
        parts += [table(["option", "effect"], own)]
    shared = ([*option, ", ".join(names)] for option, names in users.items() if len(names) > 1)
    return "\n\n".join([*parts, "## Shared options", table(["option", "effect", "for"], shared)])


TABLES: list[tuple[str, str, Callable[[], str]]] = [
    ("docs/log-format.md", "records", record_table),
    ("docs/findings.md", "findings", finding_table),
    ("docs/commands.md", "commands", command_tables),
]


def pages() -> dict[Path, str]:
    """The text that each page with such a table should have."""
    texts: dict[Path, str] = {}
    for file, marker, make in TABLES:
        path = ROOT / file
        text = texts.get(path) or path.read_text(encoding="utf-8")
        found = re.search(rf"(?s)<!-- begin: {marker} -->\n(.*)<!-- end: {marker} -->", text)
        if found is None:
            raise ValueError(f"{file} lacks the markers for {marker}")
        texts[path] = f"{text[: found.start(1)]}\n{make()}\n\n{text[found.end(1) :]}"
    return texts


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
