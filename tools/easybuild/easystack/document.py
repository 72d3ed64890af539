"""YAML as a tree of text with line numbers.

Loading it the usual way would turn `1.10` into 1.1, let a second key silently replace the first,
and put no bound on aliases or nesting.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from tools.common import units
from tools.common.text import decode, text_and_encoding

MAX_BYTES = 4 * units.MIB
MAX_DEPTH = 32
MAX_VALUES = 1_000_000

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = {"", "~", "null", "Null", "NULL"}
_STANDARD_TAG = re.compile(r"!|tag:yaml\.org,2002:\w+")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")


class Malformed(Exception):
    def __init__(self, line: int | None, cause: str) -> None:
        super().__init__(line, cause)
        self.line = line
        self.cause = cause


@dataclass(frozen=True, slots=True)
class Node:
    """`size` and `depth` count aliases as if they were written out."""

    value: "str | list[Node] | dict[str, Node] | None"
    line: int
    size: int = 1
    depth: int = 0


def read(content: bytes) -> Node:
    """The file's one document; an empty file gives a node without a value."""
    if len(content) > MAX_BYTES:
        raise Malformed(None, f"the file is larger than {units.size(MAX_BYTES)}")
    text = _decode(content)
    events = yaml.parse(text, Loader=_LOADER)
    root = None
    try:
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                if root is not None:
                    raise Malformed(_line(event), "a second YAML document starts here")
                root = _Builder(events).node(next(events), 0)
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None
    except (ValueError, OverflowError):  # such as `!%ED%A0%80`, which PyYAML decodes unchecked
        raise Malformed(None, "invalid YAML: an escape stands for no character") from None
    return root or Node(None, 1)


def has_top_level_key(content: bytes, key: str) -> bool:
    """Also answers for a broken file, by the look of its lines."""
    text = decode(content)
    if key not in text:
        return False
    try:
        root = read(content).value
    except Malformed:
        return bool(re.search(rf"""(?:^|[\r\n])["']?{re.escape(key)}["']?[ \t]*:""", text))
    return isinstance(root, dict) and key in root


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self.events = events
        self.anchors: dict[str, Node] = {}
        self.values = 0

    def node(self, event: Any, level: int) -> Node:
        line = _line(event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise Malformed(line, f"the alias `*{event.anchor}` refers to nothing above it")
            node = self.anchors[event.anchor]
            self._count(line, node.size, level + node.depth)
            return node
        if event.tag and not _STANDARD_TAG.fullmatch(event.tag):
            raise Malformed(line, f"the YAML tag `{event.tag}` is not supported")
        self._count(line, 1, level)
        if isinstance(event, yaml.ScalarEvent):
            event.value.encode()  # without libyaml, `"\ud800"` gets this far
            is_null = not event.style and event.value in _NULLS
            node = Node(None if is_null else event.value, line)
        else:
            node = self._collection(event, level)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def _collection(self, start: Any, level: int) -> Node:
        children = []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            children.append(self.node(event, level + 1))
        return Node(
            _mapping(children) if isinstance(start, yaml.MappingStartEvent) else children,
            _line(start),
            size=1 + sum(child.size for child in children),
            depth=1 + max((child.depth for child in children), default=0),
        )

    def _count(self, line: int, values: int, depth: int) -> None:
        self.values += values
        if depth > MAX_DEPTH:
            raise Malformed(line, f"the YAML is nested more than {MAX_DEPTH} levels deep")
        if self.values > MAX_VALUES:
            raise Malformed(line, f"the file has over {MAX_VALUES:,} values, counting its aliases")


def _mapping(children: list[Node]) -> dict[str, Node]:
    own: dict[str, Node] = {}
    inherited: dict[str, Node] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            raise Malformed(key.line, "a key must be a name")
        if key.value in own:
            raise Malformed(key.line, f"duplicate key `{key.value}`")
        if key.value != "<<":
            # Mistakes are reported at the key: a nested value starts a line further down.
            own[key.value] = Node(value.value, key.line, value.size, value.depth)
            continue
        for source in reversed(value.value) if isinstance(value.value, list) else [value]:
            if not isinstance(source.value, dict):
                raise Malformed(key.line, "`<<` can only merge mappings")
            inherited.update(source.value)
    return inherited | own


def _decode(content: bytes) -> str:
    text, encoding = text_and_encoding(content)
    if not encoding.startswith("utf"):  # EasyBuild would fail on it
        line = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise Malformed(line, "the text is not UTF-8; save the file as UTF-8")
    if found := _UNPRINTABLE.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise Malformed(line, f"YAML does not allow the character U+{ord(found[0]):04X}")
    return text


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _explain(error: yaml.MarkedYAMLError, text: str) -> Malformed:
    cause = f"invalid YAML: {error.problem}"
    line = error.problem_mark.line + 1 if error.problem_mark else None
    if "mapping values are not allowed" in cause:
        cause += "; is a colon missing after the name above?"
    elif "cannot start any token" in cause and error.problem_mark:
        found = text[error.problem_mark.index :][:1]
        cause += "; use spaces, not a tab" if found == "\t" else f": {found!r}"
    elif error.context and error.context_mark:
        cause += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    return Malformed(line, cause)
