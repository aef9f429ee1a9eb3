"""The `placement host` commands."""

import argparse
from collections.abc import Iterable

from placement.cli import terminal, times
from placement.cli.bases import PROVIDERS_HELP, FleetCommand, Listing, Row
from placement.cli.commands.consumers import on_hosts
from placement.cli.lookup import FoundProvider
from placement.cli.terminal import one_line
from placement.model.errors import Invalid, ProviderInUse, listed
from placement.model.states import Liveness

_DISABLED = "disabled"


class List(Listing):
    """List the hosts, one on each line. Sharing providers are left out.

    state tells whether its heartbeats arrive, be it enabled or not.

    Example: placement host list --state down --pool pinned
    """

    columns = ("name", "pool", "state", "enabled")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        states = [*(each.value for each in Liveness), _DISABLED]
        parser.add_argument("--state", type=str.lower, choices=states, help="only such hosts")
        parser.add_argument("--pool", help="only this pool's hosts")

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        trees = self.client.tree_summaries(pool=arguments.pool)
        hosts = (
            t for t in terminal.progress(trees, "Reading", self.app.stderr) if not t["sharing"]
        )
        if arguments.state == _DISABLED:
            return [host for host in hosts if not host["enabled"] or host["marked_disabled"]]
        return [host for host in hosts if arguments.state in (None, host["state"])]


class _OfHosts(FleetCommand):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("hosts", nargs="+", metavar="HOST", help=PROVIDERS_HELP)


class Disable(_OfHosts):
    """Stop offering hosts, or parts of them. Their claims stay.

    Example: placement host disable 'compute-[1-8]' --reason 'new firmware'
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--reason", metavar="TEXT", help="shown by `placement tree`")

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        self.change_providers(
            self.providers(parsed_args.hosts),
            lambda uuid: self.client.set_status(uuid, enabled=False, reason=parsed_args.reason),
        )


class Enable(_OfHosts):
    """Offer disabled hosts again.

    Example: placement host enable 'compute-[1-8]'
    """

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        found = self.providers(parsed_args.hosts)
        self.change_providers(found, lambda uuid: self.client.set_status(uuid, enabled=True))


class Retire(_OfHosts, Listing):
    """Remove hosts with all their providers, each in one transaction.

    If any of them has live claims or bookings, it lists those and removes nothing.

    Example: placement host retire compute-8
    """

    full_name = "host retire"
    columns = ("host", "providers", "released")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--force", action="store_true", help="free what is claimed or booked")

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        found = self.providers(arguments.hosts)
        if parts := [each.name for each in found if each.uuid != each.tree["uuid"]]:
            raise Invalid(f"Only a whole host can be retired, not a part: {listed(parts)}.")
        if not arguments.force:
            self._refuse_if_claimed(found)
        rows: list[Row] = []

        def retire(host: FoundProvider) -> None:
            gone = self.client.retire(host.uuid, force=arguments.force)
            if gone["reservations"]:
                self.warn(
                    f"Reservations lost copies on {host.name}: {listed(gone['reservations'])}"
                )
            rows.append(
                {"host": host.name, "providers": gone["providers"], "released": gone["consumers"]}
            )

        self.change({each.name: each for each in found}, retire)
        return rows

    def _refuse_if_claimed(self, found: list[FoundProvider]) -> None:
        claims = on_hosts(self.client, found)
        for each in claims:
            hosts = listed(host["name"] for host in each["hosts"])
            owner = f"{each['consumer_type']} of project {each['project_id']}"
            print(one_line(f"{each['uuid']}: {owner}, on {hosts}"), file=self.app.stderr)
        booked = {e["uuid"]: e for host in found for e in self.client.reservations(host=host.uuid)}
        for uuid, one in booked.items():
            words = f"a reservation of project {one['project_id']}, until {times.shown(one['end'])}"
            print(one_line(f"{uuid}: {words}"), file=self.app.stderr)
        if booked:
            raise ProviderInUse(
                f"Nothing was retired. Live claims: {len(claims)}. Reservations: {len(booked)}. "
                "Release and cancel them, or give --force."
            )
        if claims:
            raise ProviderInUse(
                f"Nothing was retired. Live claims: {len(claims)}. Release them, or give --force."
            )
