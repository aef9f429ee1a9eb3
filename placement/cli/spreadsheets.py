"""CSV as spreadsheets read it (RFC 4180)."""

import argparse
import csv
import os
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from cliff.formatters.commaseparated import CSVLister


class PlainCsv(CSVLister):
    """cliff's CSV without its escape character, which would double every backslash."""

    def emit_list(
        self,
        column_names: Sequence[str],
        data: Iterable[Sequence[Any]],
        stdout: TextIO,
        parsed_args: argparse.Namespace,
    ) -> None:
        # Without any quotes, a comma in a name would start a new cell, which could be a formula.
        mode = "minimal" if parsed_args.quote_mode == "none" else parsed_args.quote_mode
        writer = csv.writer(stdout, quoting=self.QUOTE_MODES[mode], lineterminator=os.linesep)
        writer.writerows([column_names, *data])
