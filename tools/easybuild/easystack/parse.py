"""The entries of one easystack file."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from tools.easybuild.easystack import document
from tools.easybuild.easystack.document import Malformed, Node

KEY = "easyconfigs"

_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


# As YAML 1.1, and so EasyBuild, reads an option's value.
YES, NO = ("", "true", "yes", "on"), ("false", "no", "off")


@dataclass(frozen=True)
class Entry:
    """`name` is the easyconfig's file name. Option values are text as written, in tuples for
    lists and in sets of pairs for mappings."""

    name: str
    options: frozenset[tuple[str, Hashable]]
    line: int
    # The name as written, which may be a path.
    path: str = field(default="", compare=False)

    def has_option(self, *names: str) -> bool:
        return any(name in names and str(value).lower() not in NO for name, value in self.options)


def parse(content: bytes) -> list[Entry]:
    """Raises `Malformed` at the first mistake."""
    try:
        return _entries(document.read(content))
    except Malformed as error:
        # Pasted from a web page, and invisible: the mistake alone would make no sense.
        near = content.splitlines()[error.line - 1 : error.line + 1] if error.line else []
        if any(_NO_BREAK_SPACE in line.partition(b"#")[0] for line in near):
            cause = f"{error.cause} (there is a no-break space, U+00A0, here or on the next line)"
            raise Malformed(error.line, cause) from None
        raise


def ignored_keys(content: bytes) -> dict[str, int]:
    """Of an easystack that can be parsed: the other top-level keys, each with its line."""
    root = document.read(content).value
    assert isinstance(root, dict)
    return {key: node.line for key, node in root.items() if key != KEY}


def entries_if_readable(content: bytes | None) -> list[Entry]:
    try:
        return [] if content is None else parse(content)
    except Malformed:
        return []


def _entries(root: Node) -> list[Entry]:
    if not isinstance(root.value, dict) or KEY not in root.value:
        raise Malformed(root.line, f"there is no top-level `{KEY}` list")
    listed = root.value[KEY]
    if not isinstance(listed.value, list):
        cause = f"`{KEY}` must be a list: start each entry with `- `, or write `{KEY}: []`"
        raise Malformed(listed.line, cause)
    return [_entry(node) for node in listed.value]


def _entry(node: Node) -> Entry:
    if isinstance(node.value, str):
        return Entry(_name(node.value, node.line), frozenset(), node.line, node.value)
    if not isinstance(node.value, dict) or not node.value:
        raise Malformed(node.line, "an entry must be the name of an easyconfig")
    (written, body), *others = node.value.items()
    if others:
        key, stray = others[0]
        raise Malformed(stray.line, f"`{key}` is level with `{written}`; indent it further")
    name = _name(written, node.line)
    return Entry(name, _options(name, body), node.line, written)


def _name(written: str, line: int) -> str:
    if any(character.isspace() for character in written):
        cause = f"the name `{_shown(written)}` contains whitespace; flags belong under `options:`"
        raise Malformed(line, cause)
    name = written.rpartition("/")[2]
    if not name or not name.isprintable():
        raise Malformed(line, f"`{_shown(written)}` is not the name of an easyconfig")
    return name if name.endswith(".eb") else f"{name}.eb"


def _options(name: str, body: Node) -> frozenset[tuple[str, Hashable]]:
    if body.value is None:
        return frozenset()
    if not isinstance(body.value, dict):
        raise Malformed(body.line, f"only `options:` may follow `{name}`")
    for key, value in body.value.items():
        if key != "options":
            cause = f"`{name}` has the key `{key}`; options are indented under `options:`"
            raise Malformed(value.line, cause)
    options = body.value.get("options")
    if options is None or options.value is None:
        return frozenset()
    if not isinstance(options.value, dict):
        cause = f"the options of `{name}` must be a mapping, such as `parallel: 4`"
        raise Malformed(options.line, cause)
    return _pairs(options.value)


def _pairs(mapping: dict[str, Node]) -> frozenset[tuple[str, Hashable]]:
    return frozenset((key, _comparable(node)) for key, node in mapping.items())


def _comparable(node: Node) -> Hashable:
    if isinstance(node.value, dict):
        return _pairs(node.value)
    if isinstance(node.value, list):
        return tuple(_comparable(child) for child in node.value)
    return _BOOLEANS.get(node.value, node.value) if node.value else ""


def _shown(text: str) -> str:
    return repr(text[:120])[1:-1]
