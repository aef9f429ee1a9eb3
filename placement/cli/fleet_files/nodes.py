"""Parsing YAML into PyYAML's nodes, which know their line, and reading values from them.

A scalar stays text until the caller asks for the type that its key needs. In each reader, `what`
names the value for the error message.
"""

import re
from collections.abc import Iterator

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from placement.model.errors import Invalid

MAX_BYTES = 32 * 2**20
_MAX_VALUES = 4_000_000
_CHARACTERS_PER_VALUE = 16  # so that a long text counts as many
_MAX_DEPTH = 200
_MERGE = "<<"
_NULLS = {"", "~", "null", "Null", "NULL"}
_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_MAX_INTEGER = 2**63
# Hints for common mistakes that PyYAML's messages do not name.
_SYNTAX_HINTS = {
    b"\t": "There is a tab: indent with spaces.",
    "\N{NO-BREAK SPACE}".encode(): "There is a no-break space: use a plain one.",
    b"```": "Remove the Markdown fence.",
}


class InvalidLine(Invalid):
    """An error in a file, with the number of its line."""

    def __init__(self, line: int, why: str) -> None:
        super().__init__(f"line {line}: {why}")


def line_of(node: Node | yaml.Event) -> int:
    return int(getattr(node.start_mark, "line", 0)) + 1


def check_size(content: bytes, advice: str = "") -> None:
    if len(content) > MAX_BYTES:
        raise Invalid(f"it is larger than the limit of {MAX_BYTES >> 20} MiB.{advice}")


def not_text(content: bytes, position: int, reason: str) -> InvalidLine:
    line = content.count(b"\n", 0, position) + 1
    return InvalidLine(line, f"{reason}. Save the file as UTF-8 text.")


def parse(content: bytes) -> Node:
    """Return the root node, or raise Invalid if the content is empty, too large or not YAML."""
    check_size(content, " Apply it in parts.")
    try:
        _check_expanded_size(yaml.parse(content, yaml.CBaseLoader))
        root: Node | None = yaml.compose(content, yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        start = error.context_mark
        context = f" ({error.context}, line {start.line + 1})" if error.context and start else ""
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        written = b"".join(content.split(b"\n", line)[max(line - 2, 0) : line])
        hints = "".join(f" {hint}" for sign, hint in _SYNTAX_HINTS.items() if sign in written)
        raise InvalidLine(line, f"not valid YAML: {error.problem}{context}.{hints}") from None
    except yaml.reader.ReaderError as error:
        raise not_text(content, error.position, error.reason) from None
    if root is None or is_null(root):
        raise Invalid("it is empty. A fleet file has pools, trees or a topology.")
    return root


def is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style and node.value in _NULLS


def pairs(node: Node, what: str) -> dict[str, tuple[Node, Node]]:
    """Return a mapping's key and value nodes by key, with merge keys (`<<`) resolved."""
    if is_null(node):
        return {}
    if not isinstance(node, MappingNode):
        raise InvalidLine(line_of(node), f"{what} must be a mapping of keys to values.")
    own: dict[str, tuple[Node, Node]] = {}
    for key, value in node.value:
        name = text(key, "a key")
        if name in own:
            first = line_of(own[name][0])
            raise InvalidLine(line_of(key), f"duplicate key {name}, first given on line {first}.")
        own[name] = key, value
    if _MERGE in own:
        _, merged = own.pop(_MERGE)
        for source in merged.value if isinstance(merged, SequenceNode) else [merged]:
            own = pairs(source, _MERGE) | own
    return own


def items(node: Node, what: str) -> list[Node]:
    if is_null(node):
        return []
    if not isinstance(node, SequenceNode):
        raise InvalidLine(line_of(node), f"{what} must be a list, such as [a, b].")
    return list(node.value)


def text(node: Node, what: str) -> str:
    if not isinstance(node, ScalarNode):
        raise InvalidLine(
            line_of(node), f"{what} must be text. Quote it if it starts with [ or {{."
        )
    return str(node.value)


def number(node: Node, what: str) -> int | float:
    """Return the node's number. It is always read as decimal, so 010 is ten."""
    written = node.value.strip() if isinstance(node, ScalarNode) else "a list or mapping"
    if len(written) > 40 or not _NUMBER.fullmatch(written):
        raise InvalidLine(line_of(node), f"{what} must be a plain number, not '{written[:40]}'.")
    value = float(written)
    return int(value) if value.is_integer() and abs(value) < _MAX_INTEGER else value


def flag(node: Node, what: str) -> bool:
    value = yaml.SafeLoader.bool_values.get(text(node, what).lower())
    if value is None:
        raise InvalidLine(line_of(node), f"{what} must be true or false.")
    return value


def _check_expanded_size(events: Iterator[yaml.Event]) -> None:
    """Raise InvalidLine if the file is too large or deep with its aliases written out.

    This guards against a "billion laughs" file, by counting parser events before anything is built.
    It also refuses custom tags, and aliases to an anchor that is not yet complete.
    """
    size = 0
    unfinished: list[tuple[str | None, int]] = []
    anchored: dict[str | None, int] = {}
    for event in events:
        if isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent):
            if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
                raise InvalidLine(line_of(event), f"the tag {event.tag} is not supported.")
            if isinstance(event, yaml.ScalarEvent):
                anchored[event.anchor] = 1 + len(event.value) // _CHARACTERS_PER_VALUE
                size += anchored[event.anchor]
            else:
                unfinished.append((event.anchor, size))
                size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unfinished.pop()
            anchored[anchor] = size - start
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise InvalidLine(
                    line_of(event), f"no complete anchor &{event.anchor} comes before."
                )
            size += anchored[event.anchor]
        if size > _MAX_VALUES:
            why = f"with its aliases written out, the file has over {_MAX_VALUES:,} values."
            raise InvalidLine(line_of(event), why)
        if len(unfinished) > _MAX_DEPTH:
            raise InvalidLine(line_of(event), f"values are nested more than {_MAX_DEPTH} deep.")
