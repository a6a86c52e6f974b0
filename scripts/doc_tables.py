"""Rewrites the manual's tables that are made from the code.

Each stands between the lines `<!-- begin: MARKER -->` and `<!-- end: MARKER -->`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import starmap
from pathlib import Path
from typing import get_args

from tb_steptime.diagnosis.remedies import REMEDIES, Mechanism, Remedy
from tb_steptime.model import records

ROOT = Path(__file__).resolve().parent.parent


def table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows)
    lines = [f"| {' | '.join(row)} |" for row in (header, *cells)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def record_table() -> str:
    def row(kind: type) -> list[str]:
        if not kind.__doc__:
            raise ValueError(f"records.{kind.__name__} has no docstring")
        keys = ", ".join(f"`{key}`" for key in kind.__struct_encode_fields__)
        return [f"`{kind.__struct_config__.tag}`", keys, kind.__doc__]

    return table(["type", "keys", "meaning"], map(row, get_args(records.Record)))


def finding_table() -> str:
    def row(name: str, remedy: Remedy) -> list[str]:
        bar = f"{remedy.bar.share:.0%}, {remedy.bar.seconds:g} s" if remedy.bar else ""
        return [f"`{name}`", remedy.mechanism, remedy.cause, bar, ", ".join(remedy.needs.split())]

    order = get_args(Mechanism)
    remedies = sorted(REMEDIES.items(), key=lambda item: order.index(item[1].mechanism))
    return table(["id", "mechanism", "cause", "bar", "needs"], starmap(row, remedies))


TABLES: list[tuple[str, str, Callable[[], str]]] = [
    ("docs/log-format.md", "records", record_table),
    ("docs/findings.md", "findings", finding_table),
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
