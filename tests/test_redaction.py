"""What is kept of the user's text. `tests/recorder/test_secrets.py` checks whole runs."""

import json
import subprocess

import pytest

from tb_steptime import redaction
from tests.support import ROOT, interpreter

SOURCES = {
    'connect("db", \'root\', b"x\\"y")  # z': ['connect("", \'\', b"")'],
    'x = "a # b" + y % 3 != 2': ['x = "" + y % 3 != 2'],
    "if a:\n    f(rb'''one\ntwo\nthree''', 1)\n    g()\n": [
        "if a:",
        "    f(rb''''''",
        "",
        ", 1)",
        "    g()",
    ],
    'f(f"{a:>{b}} c", x)\r\ng(f"""{a}\r\nb""")': ['f(f"", x)', 'g(f""""""', ")"],
    "f('one\\\ntwo')": ["f(''", ")"],
    "größe = f('é', 'ü')  # ñ\n# only\n\nnext()": ["größe = f('', '')", "", "", "next()"],
    "a = (1,  # one\n     2)": ["a = (1,", "     2)"],
    'f(1, "cut off': ["f(1,"],
    'x = 1\nf("""never\nclosed': ["x = 1", "f(", ""],
    "%env KEY=word\n!curl word\nx = !echo word\nfit()": ["", "", "x =", "fit()"],
    "": [""],
}


@pytest.mark.parametrize("source", SOURCES)
def test_strings_are_emptied_and_comments_dropped(source):
    assert redaction.source_lines(source) == SOURCES[source]


def test_the_oldest_python_empties_them_alike():
    program = (
        "import json, sys; from tb_steptime.redaction import source_lines;"
        "print(json.dumps([source_lines(text) for text in json.load(sys.stdin)]))"
    )
    argv = [interpreter("tf1"), "-c", program]
    printed = subprocess.check_output(argv, input=json.dumps(list(SOURCES)), text=True, cwd=ROOT)
    assert json.loads(printed) == list(SOURCES.values())


@pytest.mark.parametrize(
    "line", ['f(f"{d["word"]} word")', 'word word""", 1)', "f('word", "x = f'{g('word')}'"]
)
def test_a_line_out_of_its_place_keeps_nothing_that_may_be_a_string(line):
    assert "word" not in redaction.source_line(line)


@pytest.mark.parametrize(
    ("path", "kept"),
    [
        ("s3://key:se/cr@et@bucket/run/model.pt", "s3://bucket/run/model.pt"),
        ("https://host/model.pt?sig=word#word", "https://host/model.pt"),
        ("/home/a/https:/user:word@host/model.pt", "/home/a/https:/host/model.pt"),
        ("simplecache::ftp://user:word@host/a", "simplecache::ftp://host/a"),
        ("https://user:wo?rd@host/a", "https://"),
        ("https://host/a?mail=a@b&sig=word", "https://"),
        ("runs/a@b/model?.pt", "runs/a@b/model?.pt"),
        ("C:\\runs\\a@b", "C:\\runs\\a@b"),
    ],
)
def test_a_url_keeps_its_host_and_path(path, kept):
    assert redaction.without_credentials(path) == kept == redaction.without_credentials(kept)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("ValueError: word\nword", "ValueError"),
        ("KeyError('word')", "KeyError"),
        ("OSError: [Errno 28] word: 'word'", "OSError: [Errno 28] No space left on device"),
        (
            "OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB. GPU 0 has a total "
            "capacity of 79.15 GiB of which 2.06 MiB is free. word",
            "OutOfMemoryError: out of memory, tried to allocate 20.00 MiB, 2.06 MiB free, "
            "79.15 GiB total capacity",
        ),
        (
            "RuntimeError: word: can't allocate memory: you tried to allocate 4000 bytes.",
            "RuntimeError: out of memory, tried to allocate 4000 bytes",
        ),
        ("MemoryError: ", "MemoryError: out of memory"),
    ],
)
def test_an_error_keeps_its_type_and_byte_counts(text, kept):
    assert redaction.error(text) == kept == redaction.error(kept)


def test_a_value_is_kept_only_if_it_holds_no_text():
    plain = ["3", "-1.5e-07", "None", "float32 (None, 3)", "int32 (weak)[]", "Model at 0x7f3a"]
    assert [redaction.value(text) for text in plain] == plain
    hidden = ["'word'", "b'word", "('word', 1)", "Login(password=word)", "word"]
    assert {redaction.value(text) for text in hidden} == {"a string", "another value"}
