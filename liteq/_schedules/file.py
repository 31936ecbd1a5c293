"""The schedule file: read as people type it, or refused with file, line and remedy."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from liteq._errors import ConfigError, did_you_mean
from liteq._schedules.cron import Cron
from liteq._schedules.cron_syntax import read_zone, split_zone
from liteq._schedules.yaml_nodes import (
    is_null,
    items_of,
    mapping_of,
    merged_into,
    placed,
    read_tree,
    refusal,
    text_of,
    value_of,
    where,
)
from liteq._util.checks import label, seconds
from liteq._util.notation import parse_duration

T = TypeVar("T")

# The options that a schedule may give, each with a function of its text and its name.
Readers = Mapping[str, Callable[[str, str], object]]


@dataclass(frozen=True)
class Entry:
    """One schedule. `where`, and `lines[key]` for each key that it gives, are "file:line"."""

    name: str
    where: str
    lines: dict[str, str]
    task: str
    timing: Cron | float
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    spelling: dict[int | str, str]  # Single values as they were typed, by position or name.
    options: dict[str, Any]


def read_schedule_file(path: str | os.PathLike[str], options: Readers) -> list[Entry]:
    """The file's schedules, in order.

    A block is a template, not a schedule, if its name starts with a dot, or if others merge it
    with `<<` and it lacks a task or a time. A key with no value counts as left out.
    """
    if not isinstance(path, str | os.PathLike):
        raise ConfigError(f"{path!r:.80} is not a path. Give the schedule file's name.")
    root = read_tree(os.fsdecode(path))
    if root is None:
        return []
    blocks = items_of(root, _name, "The file must map each schedule's name to its keys")
    merged = {source for _, body in blocks.values() for source in merged_into(body)}
    entries = (
        _entry(name, key, body, options, is_merged=body in merged)
        for name, (key, body) in blocks.items()
        if not name.startswith(".")
    )
    return [entry for entry in entries if entry]


def _interval(text: str, option: str) -> float:
    return seconds(parse_duration(text, option), option, positive=True)


def _cron(text: str, tz: str | None) -> Cron:
    expr, zone = split_zone(text)
    if zone and tz and read_zone(zone) != read_zone(tz):
        raise ConfigError(f"`cron` has the zone {zone!r}, and `tz` has {tz!r}. Keep one.")
    return Cron(expr, next((name for name in (tz, zone) if name is not None), "UTC"))


_KEYS = ("task", "cron", "every", "tz", "args", "kwargs", "description")
# Other schedulers' keys: those that mean one of ours, and what to do about some that do not.
_SYNONYMS = {
    "class": "task",
    "schedule": "cron",
    "interval": "every",
    "timezone": "tz",
    "time_zone": "tz",
}
_ADVICE = {
    "command": "Put the code in a task, and name it with `task`.",
    **dict.fromkeys(
        ("enabled", "disabled", "status"),
        "Remove it. To turn a schedule off, start its name with a dot, or use `liteq pause`.",
    ),
}


def _entry(
    name: str, name_node: Node, body: Node, options: Readers, *, is_merged: bool
) -> Entry | None:
    items = items_of(body, _key, f"{name!r} needs indented keys below it, such as `task: NAME`")
    for key, (node, value) in items.items():
        if key not in _KEYS and key not in options:
            advice = _ADVICE.get(key) or did_you_mean(key, [*_KEYS, *options])
            if isinstance(value, MappingNode) and not advice.startswith("Did"):
                advice = "If it is a schedule, move it to the top level, with no indentation."
            raise refusal(node, f"{name!r} has the unknown key {text_of(node)!r:.80}. {advice}")
    given = {key: value for key, (_, value) in items.items() if not is_null(value)}
    lines = {key: where(items[key][0]) for key in given}

    def read(key: str, parse: Callable[[str, str], T]) -> T:
        text = text_of(given[key], key)
        with placed(lines[key]):
            return parse(text, key)

    if "task" not in given or not given.keys() & {"cron", "every"}:
        if is_merged:
            return None
        missing = "`cron` or `every`" if "task" in given else "`task`"
        advice = "Add it, or start the name with a dot if this is a template."
        raise refusal(name_node, f"{name!r} has no {missing}. {advice}")
    timing: Cron | float
    if "every" not in given:
        timing = read("cron", lambda text, _: _cron(text, None))
        if "tz" in given:
            timing = read("tz", lambda text, _: _cron(text_of(given["cron"]), text))
    elif "cron" in given:
        raise refusal(items["every"][0], f"{name!r} has both `cron` and `every`. Keep one.")
    elif "tz" in given:
        advice = "Remove `tz`, or use `cron` for a time of day."
        raise refusal(items["tz"][0], f"{name!r} has `tz`, which `every` does not use. {advice}")
    else:
        timing = read("every", _interval)
    return Entry(
        name=name,
        where=where(name_node),
        lines=lines,
        task=read("task", label),
        timing=timing,
        args=_args(given["args"]) if "args" in given else (),
        kwargs=mapping_of(given["kwargs"], text_of) if "kwargs" in given else {},
        spelling=_spelling(given),
        options={key: read(key, options[key]) for key in given if key in options},
    )


def _name(node: Node) -> str:
    text = text_of(node)
    with placed(where(node)):
        return label(text, "name")


def _key(node: Node) -> str:
    key = re.sub(r"[- ]", "_", text_of(node).lower())
    return _SYNONYMS.get(key, key)


def _spelling(given: Mapping[str, Node]) -> dict[int | str, str]:
    nodes: dict[int | str, Node] = dict(enumerate(given["args"].value if "args" in given else ()))
    if "kwargs" in given:
        nodes |= {name: node for name, (_, node) in items_of(given["kwargs"], text_of, "").items()}
    return {
        place: node.value
        for place, node in nodes.items()
        if isinstance(node, ScalarNode) and not is_null(node)
    }


def _args(node: Node) -> tuple[Any, ...]:
    if isinstance(node, MappingNode):
        raise refusal(node, "`args` must be a list. For named arguments, call this key `kwargs`.")
    if not isinstance(node, SequenceNode):
        raise refusal(node, "`args` must be a list. Write it as in `args: [a, b]`.")
    return tuple(map(value_of, node.value))
