"""Cron expressions and zone names as people type them, or the reason why one cannot be read."""

import re
from datetime import UTC, tzinfo
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from liteq._errors import ConfigError


class _Field(NamedTuple):
    name: str
    low: int
    high: int
    words: str = ""


_WEEKDAY = _Field("weekday", 0, 6, "sunday monday tuesday wednesday thursday friday saturday")
_DAY = _Field("day", 1, 31)
_MONTHS = "january february march april may june july august september october november december"
_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _DAY,
    _Field("month", 1, 12, _MONTHS),
    _WEEKDAY,
)
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LAST_WEEKDAY = re.compile(r"([0-9])l|(\w+)#(?:l|last|-1)")
_RANGE = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/([0-9]{1,9}))?")


def normalise(expr: object) -> str:
    """The expression in lower case, with one space between fields and none inside them."""
    if not isinstance(expr, str):
        raise ConfigError(f"cron {expr!r:.100} is not text. Give a string such as '0 3 * * *'.")
    rest, zone = split_zone(expr)
    if zone:
        raise ConfigError(
            f"cron {expr!r:.100} includes a time zone. Move it: {rest!r:.100}, tz={zone!r:.80}."
        )
    spaced = " ".join(expr.lower().replace("\N{EN DASH}", "-").split())
    texts: list[str] = []
    for word in re.sub(r" ?([,/-]) | (,)", r"\1\2", spaced).split():
        if texts and _continues(texts, word):
            texts[-1] += word
        else:
            texts.append(word)
    return " ".join(texts)


def _continues(texts: list[str], word: str) -> bool:
    """Whether `word` is the rest of a field, as in `MON -FRI` or `* /5`.

    Other dialects have fields such as -1 and /5. Joining one would make six fields pass for five.
    """
    if re.match(r"-[0-9]", word):
        return len(texts) not in (2, 3)  # Where the day is, without and with seconds.
    if word.startswith("/"):
        return not texts[-1].isdigit() or set(texts) == {"0"}  # Both readings of `0 /5` agree.
    return word.startswith("-")


def split_zone(expr: str) -> tuple[str, str | None]:
    """The expression and its zone, from `0 3 * * * Asia/Tokyo` or `TZ=Asia/Tokyo 0 3 * * *`."""
    words = expr.split()
    if words and words[0].upper().startswith(("TZ=", "CRON_TZ=")):
        return " ".join(words[1:]), words[0].partition("=")[2]
    is_extra = len(words) > (1 if expr.lstrip().startswith("@") else len(_FIELDS))
    last = words[-1].lower() if is_extra else ""
    if re.match(r"[a-z]+/[a-z]", last) or (last[:1].isalpha() and last in _zone_names()):
        return " ".join(words[:-1]), words[-1]
    return expr, None


def fields(expr: str) -> list[str]:
    """The five fields of a normalised expression."""
    if expr.startswith("@every "):
        raise ConfigError(f"cron {expr!r:.100} is an interval. Use `every` in place of `cron`.")
    if expr.startswith("@") and expr not in _NICKNAMES:
        raise ConfigError(f"cron {expr!r:.100} is not known. Choose from: {', '.join(_NICKNAMES)}.")
    if re.match(r"[a-z]{2}", expr):
        raise ConfigError(f"cron {expr!r:.100}: words are not read. {_advice_on_words(expr)}")
    texts = _NICKNAMES.get(expr, expr).split()
    if len(texts) != len(_FIELDS):
        extra = " There is no field for years or seconds; for seconds, use `every`."
        raise ConfigError(
            f"cron {expr!r:.100} needs five fields and has {len(texts)}. Give minute, hour, day, "
            f"month and weekday, as in '0 3 * * *'.{extra if len(texts) > len(_FIELDS) else ''}"
        )
    return texts


def _advice_on_words(expr: str) -> str:
    if f"@{expr}" in _NICKNAMES:
        return f"Write '@{expr}'."
    if hourly := re.fullmatch(r"every hour at minute ([0-5]?[0-9])", expr):
        return f"Write '{hourly[1]} * * * *'."
    if daily := re.fullmatch(r"every day at ([0-9]{1,2})(?::([0-5][0-9]))? ?([ap]m)?", expr):
        hour = int(daily[1]) % 12 + 12 * (daily[3] == "pm") if daily[3] else int(daily[1])
        return f"Write '{int(daily[2] or 0)} {hour} * * *'."
    return (
        "Give minute, hour, day, month and weekday, as in '0 3 * * *', "
        "or use `every` for an interval."
    )


def patterns(expr: str) -> list[str]:
    """Expressions for croniter, in each of which both day fields must match. Any one may fire."""
    texts = fields(expr)
    try:
        minute, hour, day, month, weekday = map(_expand, _FIELDS, texts)
        if re.search("[#l]", weekday) and (day != "*" or "," in texts[4]):
            raise ConfigError(
                "a weekday with # or L must stand alone. Give just one, and * as the day."
            )
    except ConfigError as error:
        raise ConfigError(f"cron {expr!r:.100}: {error}") from None
    # In cron either day field is enough, unless one of them starts with a star, as `*/2` does.
    both = texts[2].startswith(("*", "?")) or texts[4].startswith(("*", "?"))
    days = [(day, weekday)] if both else [(day, "*"), ("*", weekday)]
    return [f"{minute} {hour} {d} {month} {w}" for d, w in days]


def _expand(field: _Field, text: str) -> str:
    """One field, spelled so that croniter cannot misread it."""
    if text == "*" or (text == "?" and field in (_DAY, _WEEKDAY)):
        return "*"
    items: set[str] = set()
    for part in text.split(","):
        if field is _DAY and part in ("l", "last", "-1"):
            items.add("l")
        elif field is _DAY and re.fullmatch(r"(l|last)?-[0-9]+|(l|[0-9]+)w", part):
            raise ConfigError(
                f"the day {part!r:.40} counts back from the month's end, or counts working days, "
                "which is not supported. Give 1 to 31, or L for the last day."
            )
        elif field is _WEEKDAY and (nth := re.fullmatch(r"(\w+)#([1-5])", part)):
            items.add(f"{_number(field, nth[1]) % 7}#{nth[2]}")
        elif field is _WEEKDAY and (last := _LAST_WEEKDAY.fullmatch(part)):
            items.add(f"l{_number(field, last[1] or last[2]) % 7}")
        else:
            items.update(map(str, _numbers(field, part)))
    return ",".join(items)


def _numbers(field: _Field, part: str) -> list[int]:
    if not (match := _RANGE.fullmatch(part)):
        raise ConfigError(
            f"the {field.name} {part!r:.40} cannot be read. Use a form like *, 5, 1-5, 1,3 or */2."
        )
    start, end, stride = match.groups()
    size, step = field.high - field.low + 1, int(stride or 1)
    if not 1 <= step <= size:
        raise ConfigError(
            f"the step in {part!r:.40} does not fit the {field.name} field. "
            f"Give 1 to {size}, or use `every` for a longer interval."
        )
    first = _number(field, start) if start else field.low
    open_end = first if start and not stride else max(first, field.high)
    last = _number(field, end) if end else open_end
    if last < first:  # As in FRI-MON, or 22-2.
        last += size
    return [(n - field.low) % size + field.low for n in range(first, last + 1, step)]


def _number(field: _Field, word: str) -> int:
    high = 7 if field is _WEEKDAY else field.high
    if re.fullmatch(r"[0-9]{1,9}", word) and field.low <= int(word) <= high:
        return int(word)
    names = field.words.split()
    for number, name in enumerate(names, field.low):
        if len(word) >= 3 and name.startswith(word):
            return number
    named = f", or {names[0][:3].upper()} to {names[-1][:3].upper()}" if names else ""
    raise ConfigError(f"there is no {field.name} {word!r:.40}. Give {field.low} to {high}{named}.")


def read_zone(tz: object) -> tzinfo:
    name = tz.key if isinstance(tz, ZoneInfo) else "UTC" if tz == UTC else tz
    if not isinstance(name, str):
        raise ConfigError(f"tz={tz!r:.80} has no zone name. Give one, such as 'Europe/Berlin'.")
    key = "_".join(name.lower().split())
    if key == "utc":
        return UTC
    if key in _zone_names():
        return ZoneInfo(_zone_names()[key])
    raise ConfigError(f"tz={name!r:.80} is not a time zone. {_zone_advice(key)}")


@cache
def _zone_names() -> dict[str, str]:
    # "localtime" is another zone on each host.
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}


def _zone_advice(key: str) -> str:
    from difflib import get_close_matches

    if not (names := _zone_names()):
        return "This system has no zone database: install the tzdata package."
    cities = {full.rpartition("/")[2]: name for full, name in names.items()}
    # Etc/GMT+2 looks like UTC+2 and means UTC-2, so an offset gets no suggestion.
    if not re.search(r"[0-9]", key):
        for word, known in ((key.rpartition("/")[2], cities), (key, names)):
            if close := get_close_matches(word[:80], known, n=1, cutoff=0.8):
                return f"Did you mean {known[close[0]]!r}?"
    return "Give a name such as 'Europe/Berlin', 'America/New_York' or 'UTC'."
