"""A parsed source file, and replacements in it."""

from __future__ import annotations

import ast
import io
import itertools
import re
import textwrap
import tokenize
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, TypeVar, overload

_Node = TypeVar("_Node", bound=ast.AST)


class Refusal(Exception):
    """An edit cannot be made safely. The message gives the reason, as the end of a sentence.

    Reports show it, so it may name the user's variables, flags and keys, but never quote code.
    """


class Replacement(NamedTuple):
    file: str
    start: int
    end: int
    text: str


@overload
def walk(code: ast.AST | Iterable[ast.AST]) -> list[ast.AST]: ...
@overload
def walk(code: ast.AST | Iterable[ast.AST], kind: type[_Node]) -> list[_Node]: ...
def walk(code: ast.AST | Iterable[ast.AST], kind: type = ast.AST) -> list[Any]:
    """The nodes of one kind in a piece of code, or in several."""
    roots = [code] if isinstance(code, ast.AST) else code
    return [node for root in roots for node in ast.walk(root) if isinstance(node, kind)]


def last_name(node: ast.AST | None) -> str:
    """`c` for `a.b.c` and for `c`; empty for anything else."""
    return getattr(node, "attr", None) or getattr(node, "id", "")


def line_of(node: ast.AST) -> str:
    return f"line {getattr(node, 'lineno', '')}"


class Script:
    """`doubts` is given for an edit that will be run. It collects what `unproven` lets pass."""

    def __init__(self, file: str, data: bytes, doubts: list[Refusal] | None = None) -> None:
        self.file, self.doubts = file, doubts
        try:
            self.encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
            self.text = data.decode(self.encoding)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.tree = ast.parse(self.text)
        except (SyntaxError, ValueError, RecursionError) as error:
            raise Refusal(f"this Python cannot parse {file}") from error
        self._lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n|$)", self.text)
        self._starts = [0, *itertools.accumulate(map(len, self._lines))]
        self._newline = "\r\n" if self._lines[0].endswith("\r\n") else "\n"
        self._parents = {c: n for n in ast.walk(self.tree) for c in ast.iter_child_nodes(n)}

    @contextmanager
    def unproven(self) -> Iterator[None]:
        """For checks that fail for want of knowledge, and that a trial can stand in for."""
        try:
            yield
        except Refusal as refusal:
            if self.doubts is None:
                raise
            self.doubts.append(refusal)

    def span(self, node: ast.expr | ast.stmt | ast.keyword) -> tuple[int, int]:
        def offset(line: int, column: int) -> int:  # columns count UTF-8 bytes
            return self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode())

        end = offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return offset(node.lineno, node.col_offset), end

    def source(self, node: ast.expr | ast.stmt) -> str:
        return self.text[slice(*self.span(node))]

    def tokens(self, node: ast.expr) -> list[tuple[str, int, int]]:
        """The node's tokens as (text, start, end), without comments and line breaks."""
        text, found, origin = f"({self.source(node)})", [], self.span(node)[0] - 1
        starts = [0, *itertools.accumulate(map(len, io.StringIO(text)))]
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.string.strip() and token.type != tokenize.COMMENT:
                first, last = (
                    starts[line - 1] + column for line, column in (token.start, token.end)
                )
                found.append((token.string, origin + first, origin + last))
        return found[1:-1]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def parent(self, node: ast.AST) -> ast.AST:
        return self._parents[node]

    def nodes(self, kind: type[_Node]) -> list[_Node]:
        return [node for node in self._parents if isinstance(node, kind)]

    def calls(self, *names: str | None) -> list[ast.Call]:
        return [call for call in self.nodes(ast.Call) if last_name(call.func) in names]

    def uses(self, name: str) -> list[ast.Name]:
        return [each for each in self.nodes(ast.Name) if each.id == name]

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(n for n in (node, *self.ancestors(node)) if isinstance(n, ast.stmt))

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        """The list of statements that contains `statement`."""
        fields = (value for _, value in ast.iter_fields(self._parents[statement]))
        return next(value for value in fields if isinstance(value, list) and statement in value)

    def indent(self, statement: ast.stmt) -> str:
        """The statement's indentation. Refuses a statement that shares a line with another."""
        start, end = self.span(statement)
        before = self.text[self._starts[statement.lineno - 1] : start]
        if before.strip() or self.text[end : self.whole_lines(statement)[1]].lstrip().startswith(
            ";"
        ):
            raise Refusal(f"line {statement.lineno} holds more than one statement")
        return before

    def whole_lines(self, statement: ast.stmt) -> tuple[int, int]:
        first = min(n.lineno for n in (statement, *getattr(statement, "decorator_list", ())))
        return self._starts[first - 1], self._starts[statement.end_lineno or first]

    def change(self, start: int, end: int, text: str) -> Replacement:
        return Replacement(self.file, start, end, re.sub(r"\r?\n", self._newline, text))

    def replace(self, node: ast.expr | ast.stmt, text: str) -> Replacement:
        return self.change(*self.span(node), text)

    def insert_before(self, statement: ast.stmt, lines: str) -> Replacement:
        at = self.whole_lines(statement)[0]
        return self.change(at, at, textwrap.indent(lines + "\n", self.indent(statement)))

    def insert_after(self, statement: ast.stmt, lines: str) -> Replacement:
        at, text = self.whole_lines(statement)[1], textwrap.indent(lines, self.indent(statement))
        return self.change(at, at, f"{text}\n" if self.text[at - 1] in "\r\n" else f"\n{text}")

    def nest(self, statements: list[ast.stmt], header: str) -> Replacement:
        """Makes consecutive statements the block of a new one."""
        for text in walk(statements, ast.Constant):
            if text.lineno != text.end_lineno:
                raise Refusal(f"indenting would change the string at line {text.lineno}")
        indent = self.indent(statements[0])
        start, end = self.whole_lines(statements[0])[0], self.whole_lines(statements[-1])[1]
        body = textwrap.indent(self.text[start:end], "\t" if "\n\t" in self.text else "    ")
        return self.change(start, end, f"{indent}{header}\n{body}")

    def remove(self, statement: ast.stmt) -> Replacement:
        """Removes a statement, but keeps its trailing comment."""
        self.indent(statement)
        (first, last), end = self.whole_lines(statement), self.span(statement)[1]
        if len(self.block(statement)) == 1:
            return self.replace(statement, "pass")
        if "#" in self.text[end:last]:
            return self.change(self.span(statement)[0], self.text.index("#", end), "")
        return self.change(first, last, "")

    def after(self, replacements: Iterable[Replacement]) -> str:
        """Returns the text with the replacements applied, after checking that it still parses."""
        pieces, at = [], 0
        for _, start, end, text in sorted(
            dict.fromkeys(replacements), key=lambda r: (r.start, r.end)
        ):
            if start < at:
                raise Refusal("another edit changes the same code")
            pieces += [self.text[at:start], text]
            at = end
        result = "".join(pieces) + self.text[at:]
        Script(self.file, result.encode(self.encoding))
        return result


Opener = Callable[[str | None], tuple[Script, int]]
"""Takes a location such as `train.py:41` and returns the script and line, or raises `Refusal`."""
Make = Callable[[Opener], Iterable[Replacement]]


Change = Literal["rounding", "draws", "order", "rows", "saves", "evaluations", "arithmetic"]
"""What a trial lets an edit change: the last bits, the random numbers, the order of the rows, the
rows, how often it saves or evaluates, or how the model computes."""


class Results(NamedTuple):
    """What an edit does to the script's results."""

    are_same: bool
    why: str
    changes: tuple[Change, ...] = ()
    period: int = 0
    """If it concerns something that recurs, such as a save or an epoch, the steps between two."""


def same(because: str, period: float = 0) -> Results:
    """Only for a reason that the log shows, or that the edit checks in the source."""
    return Results(True, because, (), round(period))


def differ(how: str, *changes: Change, period: float = 0) -> Results:
    return Results(False, how, changes, round(period))


class Edit(NamedTuple):
    does: str
    make: Make
    results: Results
    assumes: str | None = None
    """What must hold for later runs as it did for the recorded one."""
    compiles: bool = False
    """Whether it may make the script much slower to start."""
    otherwise: Edit | None = None
    """The edit to make if this one can't be."""

    def alternatives(self) -> list[Edit]:
        return [self, *(self.otherwise.alternatives() if self.otherwise else ())]


def doubted(edit: Edit, where: str | None, reason: str) -> Edit:
    """The edit, if a trial is to vouch for it. Without one, it is refused for that reason."""

    def make(open_: Opener) -> Iterable[Replacement]:
        with open_(where)[0].unproven():
            raise Refusal(reason)
        return edit.make(open_)

    return edit._replace(make=make)


def refused(reason: str) -> Edit:
    """An edit that the recorded facts rule out, whatever the source says."""

    def make(open_: Opener) -> Iterable[Replacement]:
        raise Refusal(reason)

    return Edit("Nothing.", make, differ("not known"))
