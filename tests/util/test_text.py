"""Ordinary text stays as it is, from the job to the page and the terminal."""

# ruff: noqa: RUF001

import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

import liteq
from liteq._admin.words import timing
from liteq._util.text import printable, split_by_direction
from tests.support.helpers import sqlite_only
from tests.support.operating import cli
from tests.support.pages import text_of, visit

FAMILY = "👨\u200d👩\u200d👧"
SCOTLAND = "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
ORDINARY = [
    "山田\u3000太郎",
    "10\xa0kg",
    "می\u200cخواهم",
    FAMILY,
    SCOTLAND,
    "\U0001fae9",
    "ab\xadc",
]


@pytest.mark.parametrize("bad", "\0\x1b\r\n\x7f\x85\x9b\u2028\u202e\u2066\ud800\ufeff\U000e0041")
def test_what_is_dangerous_is_spelt_out(bad):
    assert printable(f"{FAMILY}{bad}") == FAMILY + ascii(bad)[1:-1]


def test_a_flag_cannot_carry_a_hidden_message():
    assert "\U000e0061" not in printable("🏴" + "\U000e0061" * 20 + "\U000e007f")


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("'שלום', 42, 'עולם'", ["שלום", "עולם"]),
        ("KeyError: שלום John עולם (3)", ["שלום John עולם"]),
        ("to='הזמנה 42!', n=7", ["הזמנה 42!"]),
        ('צה"ל\nمرحبا 3 times', ['צה"ל', "مرحبا"]),
        ("山田 42", []),
    ],
)
def test_each_right_to_left_phrase_is_found(text, phrases):
    parts = split_by_direction(text)
    assert (parts[1::2], "".join(parts)) == (phrases, text)


@pytest.mark.parametrize(
    ("stored", "said"),
    [("86400s", "day"), ("5400s", "1 hour 30 minutes"), ("1s", "second"), ("0.25s", "0.25s")],
)
def test_an_interval_is_said_in_words_and_not_rounded(stored, said):
    assert timing(f"every {stored}") == f"every {said}"


@sqlite_only
def test_a_preview_keeps_the_escapes_that_mean_something(app):
    job = app.ref("t").enqueue(b"\xa0", "\\xa0'", {"k\xa0": "\x1b\u202e\n"})
    assert job.info().arguments == r"""b'\xa0', "\\xa0'", {'k""" + "\xa0" + r"': '\x1b\u202e\n'}"
    assert app.ref("t").enqueue("\xa0" * 9000).info().arguments == "'" + "\xa0" * 1998 + "…"


@pytest.mark.anyio
async def test_ordinary_text_is_shown_and_found(app, dsn):
    @app.task(name="t", retries=0)
    def t(text):
        raise ValueError(text)

    jobs = {text: t.enqueue(text) for text in ORDINARY}
    liteq.Worker(app).run(burst=True)
    async with visit(app) as client:
        for text, job in jobs.items():
            info = job.info()
            assert (info.arguments, info.error) == (f"'{text}'", f"ValueError: {text}")
            assert text in cli("jobs", "--dsn", dsn, "--containing", text)
            page = await client.get("/jobs", params={"containing": text})
            assert f'value="{text}"' in page.text
            assert " ".join(f"#{job.id} dead t('{text}')".split()) in text_of(page)
        assert "No job matches" in (await client.get("/jobs?queue=a%C2%A0b")).text


@sqlite_only
def test_a_terminal_gets_isolated_text_in_straight_columns(app, dsn):
    for queue in ("תור", "日本語"):
        app.ref("t").using(queue=queue).enqueue(FAMILY, "שלום", 42)
    piped = cli("jobs", "--dsn", dsn)
    heading, japanese, hebrew = piped.splitlines()
    assert "日本語  t " in japanese
    assert "תור     t " in hebrew
    assert heading.index("ERROR") - heading.index("ARGUMENTS") == len("'..', 'abcd', 42  ")

    ours, theirs = pty.openpty()
    subprocess.run([sys.executable, "-m", "liteq", "jobs", "--dsn", dsn], stdout=theirs, check=True)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # Linux's end of the output.
        while chunk := terminal.read(4096):
            shown += chunk
    assert "\u2067תור\u2069     t " in shown.decode()
    assert "'\u2067שלום\u2069', 42" in shown.decode()
