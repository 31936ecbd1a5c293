"""YAML as a tree of nodes, which still has the line numbers and each value as it was typed.

Loading would turn `12:30` into 750, `010` into 8 and `no` into False, and hide duplicate keys.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any, TypeVar

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from liteq._errors import ConfigError

K = TypeVar("K", bound=Hashable)


def read_tree(path: str) -> Node | None:
    """The file's one document, or None if it is empty."""
    try:
        data = Path(path).read_bytes()
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        advice = "Check the path; a relative one starts at the working directory."
        raise ConfigError(f"Cannot read the schedule file {path!r}: {reason}. {advice}") from error
    try:
        composer = _Composer(data, path)
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        problem = f"The byte {error.character:#04x} is not {error.encoding.upper()}"
        raise ConfigError(f"{path}:{line}: {problem}. Save the file as UTF-8.") from None
    return _compose(composer, path)


def mapping_of(node: Node, read_key: Callable[[Node], K]) -> dict[K, Any]:
    items = items_of(node, read_key, "`kwargs` must map names to values, as in `kwargs: {days: 7}`")
    for key, value in items.values():
        # YAML reads {days:7} as the key "days:7", and {to: a,b} as the keys "to" and "b".
        if is_null(value) and not value.value and getattr(node, "flow_style", False):
            advice = "Write `key: value` with a space, and quote text that has a comma."
            raise refusal(key, f"{key.value!r:.80} has no value. {advice}")
    return {key: value_of(value) for key, (_, value) in items.items()}


def value_of(node: Node) -> Any:
    if isinstance(node, SequenceNode):
        return [value_of(item) for item in node.value]
    return mapping_of(node, _scalar) if isinstance(node, MappingNode) else _scalar(node)


_LITERALS: dict[str, Callable[[str], Hashable]] = {
    r"true|false": lambda text: text.lower() == "true",
    r"-?(0|[1-9][0-9]*)": int,
    r"-?(0|[1-9][0-9]{0,99})?\.[0-9]+(e[-+][0-9]{1,2})?": float,
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}": date.fromisoformat,
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9:.Z+-]+": datetime.fromisoformat,
}
# What one version of YAML, or a person, would read as text and another would not.
_AMBIGUOUS = re.compile(
    r"yes|no|on|off|(?-i:None)|[-+]?(\.inf|\.nan|0x[0-9a-f_]+|0[ob][0-9_]+"
    r"|([0-9][0-9_]*([:,][0-9]+)*(\.[0-9_]*)?|\.[0-9]+)(e[-+]?[0-9]+)?)"
    r"|[0-9]{4}([-/.][0-9]{1,2}){2}|([0-9]{1,2}[-/.]){2}[0-9]{4}",
    re.IGNORECASE,
)


def _scalar(node: Node) -> Hashable:
    """An argument. Quoted text is exact; a bare word must have only one reading."""
    text = text_of(node)
    if not _is_bare(node):
        return str(node.value)
    if is_null(node):
        return None
    for pattern, convert in _LITERALS.items():
        if re.fullmatch(pattern, text, re.IGNORECASE):
            with suppress(ValueError):
                return convert(text)
    if _AMBIGUOUS.fullmatch(text):
        advice = "Quote it if it is text, or write it like true, null, 10, 1.5 or 2024-03-01."
        raise refusal(node, f"{text!r:.80} can be read in more than one way. {advice}")
    return str(node.value)


def text_of(node: Node, what: str = "A name or key") -> str:
    """A scalar as it was typed, without stray spaces."""
    if not isinstance(node, ScalarNode):
        raise refusal(node, f"{what} takes one value, not a list or map. Quote it if it is text.")
    text = " ".join(node.value.translate(_AS_SPACE).split())
    if _is_bare(node) and text.startswith(tuple(_CURLY_QUOTES)):
        raise refusal(node, f'{text!r:.80} has curly quotes. Use straight ones (").')
    return text


def _is_bare(node: Node) -> bool:
    return isinstance(node, ScalarNode) and node.style is None and not node.tag


def is_null(node: Node) -> bool:
    return _is_bare(node) and node.value.lower() in ("", "~", "null")


def items_of(node: Node, read_key: Callable[[Node], K], shape: str) -> dict[K, tuple[Node, Node]]:
    """A map's key and value nodes, with its `<<` merges applied. `shape` says what is expected."""
    if not isinstance(node, MappingNode):
        raise refusal(node, f"{shape}. Put a space after each colon, and no dash before a key.")
    items: dict[K, tuple[Node, Node]] = {}
    for key_node, value in node.value:
        if _is_merge(key_node):
            continue
        if (key := read_key(key_node)) in items:
            first = f"first on line {items[key][0].start_mark.line + 1}"
            raise refusal(key_node, f"{key!r:.80} is given twice, {first}. Remove or rename one.")
        items[key] = key_node, value
    for source in merged_into(node):
        for key, pair in items_of(source, read_key, "`<<` takes a map, as in `<<: *name`").items():
            items.setdefault(key, pair)
    return items


def _is_merge(key: Node) -> bool:
    return _is_bare(key) and key.value == "<<"


def merged_into(node: Node) -> list[Node]:
    pairs = node.value if isinstance(node, MappingNode) else []
    merges = [(key, value) for key, value in pairs if _is_merge(key)]
    if len(merges) > 1:
        raise refusal(merges[1][0], "`<<` is given twice. Write `<<: [*first, *second]`.")
    if not merges:
        return []
    _, value = merges[0]
    return list(value.value) if isinstance(value, SequenceNode) else [value]


def where(node: Node) -> str:
    return f"{node.start_mark.name}:{node.start_mark.line + 1}"


def refusal(node: Node, message: str) -> ConfigError:
    return ConfigError(f"{where(node)}: {message}")


@contextmanager
def placed(where: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{where}: {error}") from None


_AS_SPACE = dict.fromkeys(map(ord, "\t\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"), " ")
_CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e"
_MAX_DEPTH = 100
_SYNTAX_ADVICE = {
    r"^ *\t": "Indent with spaces, not tabs.",
    "^```": "Remove the Markdown fence.",
    r"(?i)cron\s*:\s*[*@]": 'Put the expression in quotes, as in `cron: "*/5 * * * *"`.',
    f"[{_CURLY_QUOTES}]": 'Use straight quotes ("), not curly ones.',
    r"[:\[,-]\s*[*@%`]": "Quote text that starts with *, @ or %. An *alias follows its &anchor.",
    r'".*\\': "Put text that has a backslash in single quotes.",
    "": "Check the indentation, quotes and brackets, and put a space after each key's colon.",
}


class _Composer(yaml.BaseLoader):
    """Builds nodes and never objects, and bounds what aliases can expand to."""

    def __init__(self, data: bytes, path: str) -> None:
        self._path = path
        super().__init__(data)
        self.name = path
        self._source: str = self.buffer  # Given bytes, PyYAML decodes them all at once.
        self._spaced: str = self._source.translate(_AS_SPACE)
        self._size_and_depth: dict[Node, tuple[int, int]] = {}

    def check_printable(self, data: str) -> None:
        # PyYAML's own complaint has no line number.
        if bad := self.NON_PRINTABLE.search(data):
            line = data.count("\n", 0, bad.start()) + 1
            raise ConfigError(
                f"{self._path}:{line}: {bad[0]!r} is a control character. Remove it, or save the "
                "file as UTF-8."
            )

    def peek(self, index: int = 0) -> str:
        # The scanner finds the structure through this, and takes values from the real text.
        return self._spaced[self.index + index]

    def scan_block_scalar(self, style: str) -> Any:
        spaced, self._spaced = self._spaced, self._source
        token = super().scan_block_scalar(style)
        self._spaced = spaced
        return token

    def add_indent(self, column: int) -> Any:
        # Called at each key and dash. How wide a tab is depends on the editor.
        start = self.index - self.column
        if "\t" in self._source[start : start + column]:
            raise yaml.MarkedYAMLError(problem="found a tab", problem_mark=self.get_mark())
        return super().add_indent(column)

    def resolve(self, kind: object, value: object, implicit: object) -> str:
        return ""

    def compose_node(self, parent: Node | None, index: Node | int | None) -> Node:
        node = super().compose_node(parent, index)
        if node in self._size_and_depth:
            return node
        if node.end_mark is None:
            raise refusal(node, "This block contains an alias of itself. Remove that alias.")
        if node.tag and not (isinstance(node, ScalarNode) and node.tag == self.DEFAULT_SCALAR_TAG):
            raise refusal(node, f"The tag {node.tag!r:.80} is not read. Remove it, or quote it.")
        children = [] if isinstance(node, ScalarNode) else node.value
        if isinstance(node, MappingNode):
            children = [child for pair in children for child in pair]
        size = 1 + sum(self._size_and_depth[child][0] for child in children)
        depth = 1 + max((self._size_and_depth[child][1] for child in children), default=0)
        if depth > _MAX_DEPTH or size > 100_000 + len(self._source):
            raise refusal(node, "This is too large or deep. Use fewer aliases and less nesting.")
        self._size_and_depth[node] = size, depth
        return node


def _compose(composer: _Composer, path: str) -> Node | None:
    documents: list[Node] = []
    try:
        while composer.check_node():
            if (node := composer.get_node()) and not is_null(node):
                documents.append(node)
    except ConfigError:
        raise
    except RecursionError:
        raise ConfigError(f"{path}:{composer.line + 1}: This is too deep. Nest less.") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        # PyYAML lets the last two out for an escape such as "\UFFFFFFFF".
        raise _syntax_error(error, composer.get_mark(), composer.buffer) from None
    if len(documents) > 1:
        raise refusal(documents[1], "A second document starts here. Remove the `---` above it.")
    return documents[0] if documents else None


def _syntax_error(error: Exception, mark: yaml.Mark, text: str) -> ConfigError:
    problem, start = str(error), None
    if isinstance(error, yaml.MarkedYAMLError):
        mark, start = error.problem_mark or mark, error.context_mark
        problem = ", ".join(filter(None, (error.context, error.problem)))
    # An unclosed quote or bracket, or a missing colon, is noticed only on a later line.
    if start and "block" not in problem:
        mark = start
    line = text.splitlines()[mark.line].strip("\ufeff\0")
    advice = next(say for sign, say in _SYNTAX_ADVICE.items() if re.search(sign, line))
    return ConfigError(
        f"{mark.name}:{mark.line + 1}: {line.strip()!r:.80} is not valid YAML ({problem}). {advice}"
    )
