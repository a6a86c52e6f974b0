"""Answers as text, JSON, CSV, Markdown or one HTML file."""

from __future__ import annotations

from ..store.run import Run
from ..views.compare import Comparison
from . import as_csv, as_html, as_json, as_markdown, as_text, brief, prose
from .blocks import Block
from .comparison import blocks as comparison_blocks


def render_report(runs: list[Run], form: str, table: str, is_full: bool) -> str:
    if form == "json":
        return as_json.report(runs)
    if form == "csv":
        return as_csv.report(runs, table)
    if form == "html":
        return as_html.page(runs, None)
    report = brief.report if form == "text" and not is_full else prose.report
    return _render([block for run in runs for block in report(run)], form)


def render_comparison(comparison: Comparison, base: Run, new: Run, form: str) -> str:
    if form == "json":
        return as_json.comparison(comparison)
    if form == "csv":
        return as_csv.comparison(comparison)
    if form == "html":
        return as_html.page([new, base], comparison)
    return _render(list(comparison_blocks(comparison)), form)


def _render(blocks: list[Block], form: str) -> str:
    return as_markdown.render(blocks) if form == "markdown" else as_text.render(blocks)
