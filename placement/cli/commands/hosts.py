"""The `placement host` commands."""

import argparse
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from placement.cli import terminal, times
from placement.cli.bases import PROVIDERS_HELP, FleetCommand, Listing, Row, add_domain_option
from placement.cli.commands.consumers import on_hosts
from placement.cli.lookup import FoundProvider
from placement.cli.terminal import one_line
from placement.model.errors import Invalid, ProviderInUse, listed
from placement.model.fleet.states import NO_REASON, Liveness, Outage, Stage


class List(Listing):
    """List the hosts, one on each line. Sharing providers are left out.

    state tells whether its heartbeats arrive, be it enabled or not. effective_state is what
    `placement tree`, the fleet page and the metrics show. maintenance names the host's open or
    else its next window.

    Example: placement host list --state down --pool pinned
    """

    columns = ("name", "pool", "state", "enabled", "effective_state", "maintenance", "domain")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        states = [each.value for each in (*Liveness, Outage.DISABLED, Outage.MAINTENANCE)]
        parser.add_argument("--state", type=str.lower, choices=states, help="only such hosts")
        parser.add_argument("--pool", help="only this pool's hosts")
        add_domain_option(parser.add_argument)

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        trees = self.client.tree_summaries(pool=arguments.pool, domain=arguments.domain)
        hosts = (
            t for t in terminal.progress(trees, "Reading", self.app.stderr) if not t["sharing"]
        )
        return [
            {**each, "maintenance": each["maintenance"] and each["maintenance"]["name"]}
            for each in hosts
            if arguments.state is None or arguments.state in _states_of(each)
        ]


def _states_of(host: Row) -> set[str]:
    """Return each state that --state finds the host by. It may be in several at once."""
    is_open = host["maintenance"] and host["maintenance"]["state"] == Stage.ACTIVE
    return {host["state"], host["effective_state"], *([Outage.MAINTENANCE] if is_open else [])}


class _OfHosts(FleetCommand):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("hosts", nargs="*", metavar="HOST", help=PROVIDERS_HELP)
        add_domain_option(parser.add_argument, "in place of HOST, every host")


class Disable(_OfHosts):
    """Stop offering hosts, or parts of them. Their claims stay.

    One that is disabled already keeps its reasons, and gains this one.

    Example: placement host disable 'compute-[1-8]' --reason 'new firmware'
    Example: placement host disable --domain b1/r1 --reason 'a new switch'
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--reason", metavar="TEXT", help="shown by `placement tree`")

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        self.change_providers(
            self.targets(parsed_args.hosts, parsed_args.domain),
            lambda uuid: self.client.set_status(uuid, enabled=False, reason=parsed_args.reason),
        )


class Enable(_OfHosts):
    """Offer disabled hosts again.

    Several hosts lose only the reason that they all have, and any with another reason stays
    disabled. A host that is named alone is enabled whatever its reasons.

    Example: placement host enable 'compute-[1-8]'
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        which = parser.add_mutually_exclusive_group()
        which.add_argument("--reason", metavar="TEXT", help="remove only this reason")
        which.add_argument("--force", action="store_true", help="remove every reason")

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        found, reason = self.targets(parsed_args.hosts, parsed_args.domain), parsed_args.reason
        causes = {each.name: each.provider["status"]["disabled_for"] for each in found}
        if parsed_args.force or (reason is None and len(found) == 1 and parsed_args.hosts):
            self.change_providers(found, lambda uuid: self.client.set_status(uuid, enabled=True))
            if len(set().union(*causes.values())) > 1:
                self._warn_of("Was disabled", causes)
            return
        reason = _shared_reason(causes) if reason is None else reason
        chosen = {each.name: each for each in found if reason in causes[each.name]}

        def resolve(host: FoundProvider) -> None:
            assert reason is not None  # or no host is chosen
            causes[host.name] = self.client.resolve_reason(host.uuid, reason)["disabled_for"]

        self.change(chosen, resolve)
        self._warn_of("Still disabled", causes)
        if not chosen and any(causes.values()):
            raise Invalid(
                "Nothing was enabled. Give one of those reasons with --reason, or --force for all."
            )

    def _warn_of(self, state: str, causes: Mapping[str, Sequence[str]]) -> None:
        hosts = defaultdict(list)
        for name, own in causes.items():
            for reason in own:
                hosts[reason].append(name)
        for reason, names in hosts.items():
            self.warn(f"{state} for {_quoted(reason)}: {listed(names)}.")


def _shared_reason(causes: Mapping[str, Sequence[str]]) -> str | None:
    """Return the reason that the list was disabled for, or None if that cannot be told.

    It is the one that every host has. A disabling without a reason may have left some hosts out.
    """
    shared = set.intersection(*map(set, causes.values()))
    if len(shared) > 1:
        reasons = " and ".join(map(_quoted, sorted(shared)))
        raise Invalid(
            f"Nothing was enabled, since all are disabled for {reasons}. "
            "Give one of those reasons with --reason, or --force for all."
        )
    disabled = [set(own) for own in causes.values() if own]
    if not shared and disabled and set.intersection(*disabled) == {NO_REASON}:
        return NO_REASON
    return next(iter(shared), None)


def _quoted(reason: str) -> str:
    return shlex.quote(reason) if reason else "no given reason ('')"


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
        found = self.targets(arguments.hosts, arguments.domain)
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
