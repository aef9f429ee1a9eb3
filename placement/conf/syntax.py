"""The lines of a configuration file, for oslo.config and for messages that name a line.

No message here quotes a line, which may hold a password.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from oslo_config import cfg, iniparser

from placement.model import text_files
from placement.model.errors import SetupError

NOT_AN_OPTION = "this line must be `name = value`, a [section], or a comment that begins with #."
_LIKE_AN_OPTION = re.compile(r"\w+\s*=|\[\w+\]")

# A list's next line may begin with an item such as amqp=WARN, which has no blank before its sign.
_GOES_ON, _SPACED_OPTION = re.compile(r".*,|\w+\s*="), re.compile(r"\w+\s+=|\[\w+\]")


class Entry(NamedTuple):
    """One `name = value`, as it was typed."""

    place: str  # a file and a line, or a variable
    section: str
    name: str
    value: str


def entries(path: str) -> list[Entry]:
    """Return what a file sets, in order, or raise SetupError."""
    parser = Parser(path, {})
    parser.parse()
    return parser.entries


class Parser(cfg.ConfigParser):
    """oslo.config's parser, which here also takes a byte order mark and indented options."""

    def __init__(self, filename: str, sections: dict[str, Any]) -> None:
        super().__init__(filename, sections)
        self.entries: list[Entry] = []
        self._option_at = 0  # the line on which the present option began

    def parse(self) -> None:  # type: ignore[override]
        text = text_files.read_text(self.filename, "configuration file")
        iniparser.BaseParser.parse(self, self._without_indents(text))

    def _without_indents(self, text: str) -> Iterator[str]:
        """Yield the lines. Only one that is indented further than its option continues a value."""
        indent, above = None, ""  # of the option that may be continued, and the line before
        for number, line in enumerate(text.split("\n"), 1):
            bare = line.strip()
            depth, is_remark = len(line) - len(line.lstrip()), bare[:1] in ("", "#", ";")
            if indent is None or depth <= indent or is_remark:
                is_option = not (is_remark or bare.startswith("["))
                indent = depth if is_option else None
                yield bare
                # Not before: the parser stores an option only when it sees the next one's line.
                self._option_at = number if is_option else self._option_at
            elif (_SPACED_OPTION if _GOES_ON.fullmatch(above) else _LIKE_AN_OPTION).match(bare):
                self._refuse(number, "this line would continue the value above. Remove its indent.")
            else:
                yield f" {bare}"
            above = bare

    def assignment(self, key: str, value: list[str]) -> None:
        if not self.section:
            self._refuse(self._option_at, "an option needs a section above it, such as [api].")
        super().assignment(key, value)
        place = text_files.at(self.filename, self._option_at)
        self.entries.append(Entry(place, self.section, key, "\n".join(value)))

    def error_no_section_end_bracket(self, line: str) -> NoReturn:
        self._refuse(self.lineno, "a section's line must end with ], as in [api].")

    def parse_exc(self, msg: str, lineno: int, line: str | None = None) -> NoReturn:  # type: ignore[override]
        self._refuse(lineno, NOT_AN_OPTION)

    def _refuse(self, line: int, words: str) -> NoReturn:
        raise SetupError(f"{text_files.at(self.filename, line)}: {words}")


# oslo.config has no other way to choose its parser, and the libraries need its ConfigOpts.
cfg.ConfigParser = Parser  # type: ignore[misc]
