"""The `placement storage` commands."""

import argparse

from placement.cli import lookup
from placement.cli.bases import FleetCommand


class Set(FleetCommand):
    """Say whether network exports that may be one file system are one.

    Until then only one of them is offered, and the others are held back.

    Example: placement storage set export:192.0.2.6:/data --separate
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("exports", nargs="+", metavar="EXPORT", help="a name or a uuid")
        decision = parser.add_mutually_exclusive_group(required=True)
        decision.add_argument(
            "--separate",
            action="store_true",
            help="offer it whole beside those that hold it back or share its cluster",
        )
        decision.add_argument(
            "--same-as", metavar="EXPORT", help="count the two once, for the hosts of both"
        )
        decision.add_argument("--forget", action="store_true", help="undo what was said of it")

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        client, separate, other = self.client, parsed_args.separate, parsed_args.same_as
        same_as = None if other is None else lookup.uuid_of(client, other)
        found = self.providers(parsed_args.exports)
        self.change_providers(
            found, lambda uuid: client.decide_export(uuid, separate=separate, same_as=same_as)
        )
        for each in found:
            is_shared = any(own["reserved"] for own in each.provider["inventories"].values())
            if separate and not (each.provider["status"]["waiting"] or is_shared):
                self.warn(f"{each.name} was not held back. Name the export that is not offered.")
