"""Values as people write them in flags, variables and files: "1h30m", "100/min", a time."""

import os
import re
from collections.abc import Mapping
from datetime import datetime

from liteq._errors import ConfigError
from liteq._util.checks import MAX_INT, MAX_SECONDS

# In milliseconds, so that "9ms" is exactly the float 0.009.
_UNITS = {
    spelling: milliseconds
    for spellings, milliseconds in {
        "ms msec msecs millisecond milliseconds": 1,
        "s sec secs second seconds": 1000,
        "m min mins minute minutes": 60_000,
        "h hr hrs hour hours": 3_600_000,
        "d day days": 86_400_000,
        "w wk wks week weeks": 604_800_000,
    }.items()
    for spelling in spellings.split()
}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)"
_TERM = re.compile(rf"({_NUMBER}) ?([a-z]+)(?:,? (?:and )?(?=[0-9.]))?")
_RATE = re.compile(r"([0-9]{1,10})(?: ?/ ?| per )(.+)")
# Minutes to some schedulers and months to others, unless hours precede it or seconds follow.
_CAPITAL_M = re.compile(r"(?:^|/|(?i:per))[\s0-9.]{0,40}M(?![A-Za-z]|[\s0-9.,]+[sS])")
_MINUTES_OR_MONTHS = "M could mean minutes or months. Write m for minutes, or give days, as in 30d."
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_TIME = re.compile(
    rf"(?:({'|'.join(_WEEKDAYS)}),? )?([0-9].*?)( ?(?:utc|gmt))?"
    r"(?: \((?:now|in [^()]+|[^()]+ ago)\))?"
)
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'|\u201c(.*)\u201d|\u2018(.*)\u2019""")

# What a shell, Compose, Kubernetes or a template should have replaced.
PLACEHOLDER = re.compile(r"\$\{[^{}]+\}|\$\(\w+\)|\{\{[^{}]+\}\}|(?<![^/,])(\$[A-Z_]\w*|%\w+%)")


def unquoted(text: str) -> str:
    """Without the spaces and quotes around it, which Docker's --env-file, for one, passes on."""
    match = _QUOTED.fullmatch(text := text.strip())
    return match[match.lastindex or 0].strip() if match else text


def read_variable(name: str, environ: Mapping[str, str] = os.environ) -> str:
    """An environment variable's value, or "" if it has none."""
    text = unquoted(environ.get(name, ""))
    refuse_placeholder(text, name)
    return text


def refuse_placeholder(text: str, owner: str) -> None:
    if found := PLACEHOLDER.search(text):
        raise ConfigError(
            f"{owner} holds {found[0]!r:.80}, a variable that was not expanded. Give its value, "
            "or have the shell or the deployment tool expand it."
        )


def parse_time(text: str) -> datetime | None:
    """A time in ISO 8601 or as liteq prints it, naive if it has no zone. None for other text."""
    if not (match := _TIME.fullmatch(_tidy(text))):
        return None
    weekday, iso, utc = match.groups()
    try:
        at = datetime.fromisoformat(iso.upper() + ("Z" if utc else ""))
    except ValueError:
        return None
    return at if weekday in (None, _WEEKDAYS[at.weekday()]) else None


def parse_duration(text: str, option: str, *, short: bool = False) -> float:
    """Seconds from text such as "90", "1.5", "250ms", "1h 30m" or "2 days". Zero is allowed.

    `short` is for a timeout or the like, where nobody means months by 5M.
    """
    if not short and _CAPITAL_M.match(text):
        raise ConfigError(f"{option}={text!r:.80} is not a duration. {_MINUTES_OR_MONTHS}")
    tidy = _tidy(text)
    total = float(tidy) if re.fullmatch(_NUMBER, tidy) else _add_terms(tidy)
    if total is None:
        raise ConfigError(f"{option}={text!r:.80} is not a duration. {_advice(tidy)}")
    if total > MAX_SECONDS:
        raise ConfigError(f"{option}={text!r:.80} is out of range. Give under 1,000 years.")
    return total


def parse_rate(text: object) -> tuple[int, float]:
    """(count, window in seconds) from text such as "100/min", "3/10s" or "1000 per day"."""
    match = _RATE.fullmatch(_tidy(text))
    window = _add_terms(f"1{match[2]}" if match[2] in _UNITS else match[2]) if match else None
    if match is None or window is None:
        raise ConfigError(
            f"rate={text!r:.80} is not a rate. Give a whole number and a time with its unit "
            "(ms, s, min, hour, day or week), as in '100/min' or '3/10s'."
        )
    if _CAPITAL_M.search(str(text)):
        raise ConfigError(f"rate={text!r:.80} is not a rate. {_MINUTES_OR_MONTHS}")
    count = int(match[1])
    if not 1 <= count <= MAX_INT or not 0 < window <= MAX_SECONDS:
        raise ConfigError(
            f"rate={text!r:.80} is out of range. Give 1 to {MAX_INT} jobs, "
            "in more than 0 seconds and under 1,000 years."
        )
    return count, window


def _tidy(text: object) -> str:
    return " ".join(text.lower().split()) if isinstance(text, str) else ""


def _add_terms(text: str) -> float | None:
    """The seconds in "1h30m", or None unless each number has a unit of its own."""
    amounts: dict[int, float] = {}
    position = 0
    while position < len(text):
        term = _TERM.match(text, position)
        if not term or term[2] not in _UNITS or _UNITS[term[2]] in amounts:
            return None
        amounts[_UNITS[term[2]]] = float(term[1])
        position = term.end()
    return sum(unit * amount for unit, amount in amounts.items()) / 1000 if amounts else None


def _advice(text: str) -> str:
    if re.search(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
        return "It is a date. Give a length of time, as in 12h or 30d."
    if ":" in text:
        return "A colon could follow hours or minutes, so name the units, as in 12h30m or 12m30s."
    if re.search(r"[0-9],[0-9]", text):
        return "A comma could mark decimals or thousands, so write 1.5 or 1500."
    if re.search(r"[0-9] ?(mo|y)", text):
        return "Months and years vary in length, so give days, as in 30d."
    return (
        "Give seconds, or numbers that each have their own unit (ms, s, m, h, d or w), "
        "as in 90, 5m or 1h30m."
    )


def parse_integer(text: str, option: str) -> int | str:
    """Other text is returned as text, so that `integer` refuses it and names the range."""
    is_whole = re.fullmatch(r"[-+]?[0-9]{1,20}(\.0)?", text)
    return int(text.partition(".")[0]) if is_whole else text[:80]
