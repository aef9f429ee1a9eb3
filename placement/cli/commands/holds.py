"""The `placement hold` command."""

import argparse
from collections.abc import Iterator

from placement.cli.bases import Row, WideListing


class List(WideListing):
    """List the consumers that wait for their victims' room. `consumer release` gives one up.

    Example: placement hold list --project production
    """

    columns = ("consumer", "project_id", "user_id", "host", "victim_count", "ready_at", "lapses_at")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--project", metavar="ID", help="only this project's")

    def rows(self, arguments: argparse.Namespace) -> Iterator[Row]:
        for each in self.client.holds(project_id=arguments.project, page_size=1000):
            yield {**each, "host": each["host"] and each["host"]["name"]}
