"""Takes the author's cure out of a script, and keeps every line's number."""

import ast

from tb_steptime.edits.script import Script

_SWITCHES = {"FIXED", "fixed", "args.fixed", "'--fixed' in sys.argv"}


def _value(test):
    """What a condition is without `--fixed`, or None if that doesn't decide it."""
    text = ast.unparse(test)
    return text.startswith("not ") if text.removeprefix("not ") in _SWITCHES else None


def uncured(text):
    while True:
        script = Script("script.py", text.encode())
        choices = (n for n in ast.walk(script.tree) if isinstance(n, ast.If | ast.IfExp))
        node = next((each for each in choices if _value(each.test) is not None), None)
        if node is None:
            break
        text = (_statement if isinstance(node, ast.If) else _expression)(script, node)
    given = (each.value for each in script.nodes(ast.keyword) if _value(each.value) is not None)
    return script.after(script.replace(each, str(_value(each))) for each in given)


def _expression(script, node):
    kept = script.source(node.body if _value(node.test) else node.orelse)
    breaks = "\n" * (node.end_lineno - node.lineno - kept.count("\n"))
    return script.after([script.replace(node, f"({kept}{breaks})" if breaks else kept)])


def _statement(script, node):
    lines, kept = script.text.splitlines(), node.body if _value(node.test) else node.orelse
    live = range(kept[0].lineno, kept[-1].end_lineno + 1) if kept else ()
    for number in range(node.lineno, node.end_lineno + 1):
        lines[number - 1] = lines[number - 1][4:] if number in live else ""
    return "\n".join(lines) + "\n"
