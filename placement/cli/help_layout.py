"""The layout of every command's --help: its own options first, and then those that many share.

argparse has no public way to order groups or to wrap by paragraph, so only this module reads its
attributes for that.
"""

import argparse
import textwrap
from collections.abc import Iterable
from typing import Any

PODS, OUTPUT, CONNECTION, CONFIGURATION = "pods", "output format", "connection", "configuration"
_LAST = (PODS, OUTPUT, CONNECTION, CONFIGURATION)
# For cliff's options, by `dest`: a metavar and shorter words than its own.
_OUTPUT_OPTIONS = {
    "formatter": ("FORMAT", "one of %(choices)s (default: %(default)s)"),
    "columns": ("COLUMN", "show only this column; may be repeated"),
    "sort_columns": ("COLUMN", "sort by this column; may be repeated"),
    "quote_mode": ("WHAT", "which cells of CSV to quote: %(choices)s (default: %(default)s)"),
    "noindent": (None, "print JSON on one line"),
    "max_width": ("N", "the widest that a table may be, or -1 for no limit"),
    "fit_width": (None, "fit a table to the terminal"),
    "print_empty": (None, "print a table even if it has no rows"),
}


def group(parser: argparse.ArgumentParser, title: str) -> Any:
    """Return the parser's group of options with this title, which is added if it is new."""
    found = (each for each in parser._action_groups if each.title == title)
    return next(found, None) or parser.add_argument_group(title)


def arrange(parser: argparse.ArgumentParser, shared: argparse.ArgumentParser | None = None) -> None:
    """Lay out the help of a parser that has all its options. What it accepts stays the same.

    The help also shows the options of `shared`, which are parsed before it.
    """
    parser.formatter_class = _Formatter
    parser._option_string_actions["--help"].help = argparse.SUPPRESS  # the reader has found it
    _merge_output_groups(parser)
    if shared:
        parser._action_groups += (each for each in shared._action_groups if each._group_actions)
    parser._action_groups.sort(key=lambda e: _LAST.index(e.title) if e.title in _LAST else -1)


def _merge_output_groups(parser: argparse.ArgumentParser) -> None:
    """Replace cliff's groups, which are one for each format, with a single one.

    A command's own --format goes there too.
    """
    own = parser._option_string_actions.get("--format")
    if own and own in parser._optionals._group_actions:
        parser._optionals._group_actions.remove(own)
        group(parser, OUTPUT)._group_actions.append(own)
    for each in [e for e in parser._action_groups if "formatter" in str(e.title).lower()]:
        parser._action_groups.remove(each)
        group(parser, OUTPUT)._group_actions += each._group_actions
        for option in each._group_actions:
            if option.dest in _OUTPUT_OPTIONS:
                option.metavar, option.help = _OUTPUT_OPTIONS[option.dest]


class _Formatter(argparse.HelpFormatter):
    def add_usage(
        self,
        usage: str | None,
        actions: Iterable[argparse.Action],
        groups: Iterable[argparse._MutuallyExclusiveGroup],
        prefix: str | None = None,
    ) -> None:
        """Show only what must be given, since the options are listed below."""
        choices = [each for each in groups if each.required]
        needed = {option for each in choices for option in each._group_actions}
        shown = [e for e in actions if e.required or e in needed or not e.option_strings]
        any_option = argparse.Action(["OPTIONS"], "", nargs=0)
        super().add_usage(usage, [any_option, *shown], choices, prefix)

    def _format_args(self, action: argparse.Action, default_metavar: str) -> str:
        if action.nargs == argparse.REMAINDER:  # for which argparse shows only the dots
            return f"{action.metavar} ..."
        return super()._format_args(action, default_metavar)

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        """Wrap each paragraph, but no example, which could then not be pasted."""
        room = width - len(indent)
        paragraphs = (
            each if each.startswith("Example:") else "\n".join(self._split_lines(each, room))
            for each in text.split("\n\n")
        )
        return textwrap.indent("\n\n".join(paragraphs), indent)

    def _split_lines(self, text: str, width: int) -> list[str]:
        """Wrap only between words, so that `--max-moves` and `best-effort` stay whole."""
        return textwrap.wrap(
            " ".join(text.split()), width, break_on_hyphens=False, break_long_words=False
        )
