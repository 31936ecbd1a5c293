"""Making a job's text safe to store and to show."""

import logging
import re
import signal
from contextlib import suppress

# Tag characters are invisible, and so can hide a message. Their one honest use is in a flag.
_FLAG = r"\U0001f3f4[\U000e0030-\U000e0039\U000e0061-\U000e007a]{3,6}\U000e007f"
_DANGEROUS = (
    r"\x00-\x1f\x7f-\x9f\u2028\u2029"  # Controls, and other ways to end a line.
    r"\u202a-\u202e\u2066-\u206f"  # They reorder the text that follows.
    r"\ud800-\udfff\ufffe\uffff"  # Not characters at all.
    r"\ufeff\ufff9-\ufffb\U000e0000-\U000e007f"  # They hide text, or are no part of it.
)
_TO_ESCAPE = re.compile(f"{_FLAG}|([{_DANGEROUS}])")

_RTL = r"[\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]"
_BETWEEN_VALUES = r"""'"`=\t\n"""
# From one right-to-left letter to the last in the same value, and any digits or marks that end it.
# A quote between two such letters is a part of a word.
_RTL_PHRASE = (
    rf"""({_RTL}(?:(?:[^{_BETWEEN_VALUES}]|(?<={_RTL})['"](?={_RTL}))*{_RTL})?"""
    rf"(?:[\d .!?%-]*[\d.!?%](?=[{_BETWEEN_VALUES}]|$))?)"
)


def printable(text: str, *, keep: str = "") -> str:
    """Escape whatever a terminal, a log or a database could take for something other than text.

    Unusual spaces, joiners and characters newer than this Python are text, and stay.
    """
    if text.isprintable():
        return text
    return _TO_ESCAPE.sub(lambda m: ascii(m[1])[1:-1] if m[1] and m[1] not in keep else m[0], text)


def split_by_direction(text: str) -> list[str]:
    """Every second part reads from right to left, and reorders its neighbours unless isolated."""
    return [text] if text.isascii() else re.split(_RTL_PHRASE, text)


def escape_traceback(record: logging.LogRecord) -> bool:
    """A filter for our loggers. Python's formatters use `exc_text` where it is set."""
    if record.exc_info:
        with suppress(Exception):
            text = logging.Formatter().formatException(record.exc_info)
            if (safe := printable(text, keep="\n\t")) != text:
                record.exc_text = safe
    return True


def shorten(text: str, limit: int) -> str:
    """Keep both ends, since a traceback's cause is at one and its error at the other."""
    return text if len(text) <= limit else f"{text[: limit // 2]} […] {text[-(limit // 2) :]}"


def how_it_ended(code: int) -> str:
    """Continues a sentence about a process, given its exit code as `subprocess` has it."""
    if code >= 0:
        return f"exited with status {code}"
    return f"was killed by signal {-code} ({signal.strsignal(-code)})"
