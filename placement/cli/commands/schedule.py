"""The `placement schedule` command."""

import argparse
import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

from placement.cli import claiming, explanations, help_layout, lookup, preemption, schedule_options
from placement.cli.bases import Listing, Row
from placement.cli.commands import queries
from placement.model.errors import Invalid, PlacementError
from placement.model.requests.containers import POD

if TYPE_CHECKING:
    from placement.client import shapes

_COLUMNS = (
    "host",
    "allocations",
    "numa_nodes",
    "preferred_met",
    "score",
    "consumer",
    "cpus",
    "gang",
    "domain",
)


class Schedule(Listing):
    """Rank the hosts for a request, claim the best with --claim, or --count how many fit.

    Example: placement schedule --resources PCPU=4,MEMORY_MB=8192 --topology-policy restricted
    Example: placement schedule --group web --resources VCPU=2 --group db --resources VCPU=4 --claim
    Example: placement schedule --resources PGPU=8 --claim --preempt
    """

    optional_columns = (*Listing.optional_columns, "victims")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        schedule_options.add_to(parser)
        preemption.add_options(parser)
        help_layout.group(parser, schedule_options.CONSUMERS).add_argument(
            "--reservation",
            metavar="UUID",
            help="claim copies of this reservation, in place of --resources",
        )
        pods = help_layout.group(parser, help_layout.PODS)
        add = pods.add_mutually_exclusive_group().add_argument
        add(
            "--verdicts",
            action="store_true",
            help="give each of --hosts a score, or the reason that it does not fit",
        )
        add("--victims", action="store_true", help="say which pods would have to leave --hosts")
        add("--adopt", action="store_true", help="claim for a pod that is on --host already")

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        if parsed_args.reservation:
            if parsed_args.parts or not (parsed_args.claim or parsed_args.consumer):
                raise Invalid(
                    "--reservation needs --claim or --consumer, and takes no --resources."
                )
        elif not any("resources" in each for each in parsed_args.parts or ()):
            self.refuse("the following arguments are required: --resources")
        if parsed_args.preempt and parsed_args.count:
            raise Invalid("--preempt cannot go with --count, which counts only free room.")
        self.columns = ("how_many", "exact") if parsed_args.count else _COLUMNS
        if parsed_args.preempt and not (parsed_args.claim or parsed_args.consumer):
            self.columns = (*_COLUMNS, "victim_count", "victims")
        if parsed_args.count and parsed_args.formatter == "value":
            parsed_args.columns = parsed_args.columns or ["how_many"]  # one number, for a script
        if parsed_args.verdicts:
            self.columns = "host", "score", "cause", "reason"
        if parsed_args.victims:
            self.columns, self.optional_columns = ("host", "count", "victims"), ()
        return super().take_action(parsed_args)

    def must_fit(self) -> bool:
        return True

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        from placement.client import NoFit

        request = preemption.fields(arguments)
        request.update(schedule_options.request_of(self.client, arguments))
        if arguments.verdicts:
            return self._verdicts(request)
        if arguments.victims:
            return self._victims(request)
        send = functools.partial(self._adopt if arguments.adopt else self._schedule, request)
        try:
            answer = claiming.waiting(send, arguments.wait, self.warn)
        except NoFit as error:
            self._explain(error.explanation)
            later = f" {claiming.when(error)}" if error.earliest_start else ""
            raise PlacementError(f"Nothing fits, so nothing was claimed.{later}") from error
        if "explanation" in answer:
            self._explain(answer["explanation"])
            self.warn("Nothing fits.")
        if arguments.count:
            if not (is_exact := answer["how_many_exact"]):
                self.warn("This count is a lower bound: more may fit.")
            return [{"how_many": answer["how_many"], "exact": is_exact}]
        placements = answer["placements"]
        names = lookup.names_of(self.client, (u for p in placements for u in p["allocations"]))
        return [{"victims": [], **queries.placement_row(each, names)} for each in placements]

    def _schedule(self, request: "shapes.ScheduleRequest") -> "shapes.Schedule":
        return preemption.schedule(self.client, request, self.warn)

    def _verdicts(self, request: "shapes.ScheduleRequest") -> list[Row]:
        if "hosts" not in request or request.keys() & {"consumers", "gang"}:
            raise Invalid("--verdicts needs --hosts, claims nothing and joins no gang.")
        if request.keys() & {"preempt", "preemptible"}:
            raise Invalid("--verdicts cannot go with --preempt or --preemptible.")
        answer, blank = self.client.verdicts(request), dict.fromkeys(self.columns)
        fitting = sorted(answer["fitting"].items(), key=lambda each: (-each[1], each[0]))
        return [
            *({**blank, "host": host, "score": score} for host, score in fitting),
            *(
                {**blank, **each, "host": host}
                for each in answer["refused"]
                for host in each["hosts"]
            ),
        ]

    def _victims(self, request: "shapes.ScheduleRequest") -> list[Row]:
        """Return the fewest pods whose leaving would make room on each host. Older ones stay."""
        if request.keys() - {"project_id"} != {"containers", "hosts"}:
            raise Invalid("--victims takes --container with --resources, --hosts and --project.")
        hosts: dict[str, shapes.Eviction] = {name: {"candidates": []} for name in request["hosts"]}
        pods = self.client.consumers(consumer_type=POD)
        for pod in sorted(pods, key=lambda each: each["created_at"], reverse=True):
            for name in {each["name"] for each in pod["hosts"]} & hosts.keys():
                hosts[name]["candidates"].append({"uuid": pod["uuid"]})
        found = self.client.victims(cast("shapes.VictimsRequest", {**request, "hosts": hosts}))
        if not found["hosts"]:
            self.warn("It would fit none of these hosts, whichever pods left.")
        by_count = sorted(
            (len(e["victims"]), host, e["victims"]) for host, e in found["hosts"].items()
        )
        return [{"host": host, "count": count, "victims": uuids} for count, host, uuids in by_count]

    def _adopt(self, request: "shapes.ScheduleRequest") -> "shapes.Schedule":
        if request.keys() != {"containers", "in_tree", "consumers"} or request["consumers"][1:]:
            raise Invalid("--adopt takes --container with --resources, --host and one --consumer.")
        root = self.client.get_provider(request["in_tree"])["root_provider_uuid"]
        host, (consumer,) = self.client.get_provider(root)["name"], request["consumers"]
        return {"placements": [self.client.adopt(host, request["containers"], consumer)]}

    def _explain(self, explanation: "shapes.Explanation") -> None:
        print(*explanations.lines(explanation), sep="\n", file=self.app.stderr)
