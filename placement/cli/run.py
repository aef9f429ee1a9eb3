"""The `placement run` command: its options and its request. `jobs` does the rest."""

import argparse
import socket
import sys
from typing import TYPE_CHECKING

from placement.cli import (
    claiming,
    connection,
    consumer_names,
    explanations,
    help_layout,
    lookup,
    preemption,
    schedule_options,
    typed,
)
from placement.model.errors import Invalid, NotFound, SetupError
from placement.model.fleet.hardware import is_device_class
from placement.model.requests.scheduling import TopologyPolicy

if TYPE_CHECKING:
    from placement.client.shapes import ScheduleRequest


class Run(connection.ClientCommand):
    """Run a command under a lease on this host, on the CPUs and GPUs that it claims.

    Example: placement run --resources PCPU=2 --topology-policy single-numa-node -- make -j2

    With --reservation it waits for the window, and with --for it has one from now. The command is
    stopped when the window ends, or as soon as the lease is given notice. With
    --preemptible, --ttl sets how long it then has to end: 39s by default.

    The exit status is the command's, 128+N if signal N ended it, 126 or 127 if it cannot start,
    124 if it was preempted, 2 if an option is unknown or its value malformed, and 125 for any other
    failure of `run` itself: the claim failed, the lease was lost, or no command follows `--`.
    """

    failure_status = 125

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        either = parser.add_mutually_exclusive_group(required=True)
        either.add_argument(
            "--resources",
            action="extend",
            type=typed.resources,
            metavar="CLASS=N,...",
            help="what to claim, such as PCPU=2,MEMORY_MB=4G; may be repeated",
        )
        either.add_argument(
            "--reservation", metavar="UUID", help="claim this reservation's copy on this host"
        )
        claiming.add_for_option(parser.add_argument)
        parser.add_argument(
            "--required",
            action="append",
            type=typed.traits,
            default=[],
            metavar="TRAIT",
            help="a trait that the providers must have; may be repeated",
        )
        parser.add_argument(
            "--same-parent",
            action=typed.Items,
            type=typed.symbol,
            metavar="CLASS,CLASS",
            help="classes whose providers must have one parent, such as a PCIe switch",
        )
        schedule_options.add_domain_options(parser)
        parser.add_argument(
            "--topology-policy",
            choices=[policy.value for policy in TopologyPolicy],
            default=TopologyPolicy.NONE.value,
            metavar="POLICY",
            help=schedule_options.TOPOLOGY_POLICY_HELP,
        )
        parser.add_argument(
            "--ttl",
            type=claiming.lease_length,
            default=60,
            metavar="DURATION",
            help="how long the lease lasts without a renewal (default: %(default)ss)",
        )
        parser.add_argument(
            "--hostname",
            default=socket.gethostname(),
            metavar="NAME",
            help="the name under which the agent reports this host (default: the host name)",
        )
        parser.add_argument("--project", metavar="ID", help=claiming.PROJECT_HELP)
        parser.add_argument("--name", type=consumer_names.name, help="your own word for the job")
        schedule_options.add_gang_option(parser.add_argument)
        claiming.add_wait_option(parser.add_argument)
        preemption.add_options(parser)
        help_layout.group(parser, preemption.TITLE).add_argument(
            "--requeue",
            action="store_true",
            help="with --preemptible: once preempted, wait for room and start the command anew",
        )
        parser.add_argument(
            "--confine",
            action="store_true",
            help="also bind its memory to the claim's NUMA nodes, and refuse a GPU without an id",
        )
        parser.add_argument(
            "--gpu-ids",
            choices=("uuid", "index", "inherit"),
            default="uuid",
            help="how CUDA_VISIBLE_DEVICES names its GPUs; `inherit` hides none (default: uuid)",
        )
        connection.add_keep_credentials(parser.add_argument)
        parser.add_argument(
            "command",
            nargs=argparse.REMAINDER,
            metavar="-- COMMAND",
            help="what to run, with its arguments",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> int:
        # Without the dashes, `placement` would take the command's -v or -q for its own.
        if parsed_args.command[:1] != ["--"] or not any(parsed_args.command[1:2]):
            raise Invalid("Give the command after two dashes: --resources PCPU=2 -- COMMAND")
        if parsed_args.requeue and not parsed_args.preemptible:
            raise Invalid("--requeue goes with --preemptible.")
        if parsed_args.requeue and parsed_args.gang:
            raise Invalid("--requeue cannot go with --gang, since preemption ends the whole gang.")
        if not sys.platform.startswith("linux"):
            raise SetupError("`placement run` works only on Linux.")

        import psutil

        from placement.cli.jobs import attempts, devices, supervisor
        from placement.client import NoFit

        try:
            request, project = self._request(parsed_args)
            owner = claiming.owner(self.client, project, None, psutil.Process().username)
            terms = attempts.Terms(
                request,
                owner,
                parsed_args.name,
                parsed_args.ttl,
                parsed_args.wait,
                parsed_args.requeue,
            )
            launch = supervisor.Launch(
                parsed_args.command[1:],
                self.environment_for_child(),
                devices.GpuIds(parsed_args.gpu_ids),
                parsed_args.confine,
            )
            return attempts.run(launch, terms, self.client, self.warn)
        except NoFit as error:
            self.warn(f"The request does not fit on {parsed_args.hostname}.")
            print(*explanations.lines(error.explanation), sep="\n", file=self.app.stderr)
            if error.earliest_start:
                self.warn(claiming.when(error))
            return self.failure_status

    def _request(self, arguments: argparse.Namespace) -> tuple["ScheduleRequest", str | None]:
        """Return the claim and its project, once any reservation for it is in its window."""
        from placement.cli.jobs import devices, reservation

        preempting = preemption.fields(arguments)
        has_policy = arguments.topology_policy != TopologyPolicy.NONE
        if arguments.reservation and (arguments.duration or arguments.required or has_policy):
            raise Invalid("--for, --required and --topology-policy cannot go with --reservation.")
        if arguments.gang and arguments.reservation:
            raise Invalid("--gang cannot go with --reservation.")
        where = schedule_options.domain_fields(arguments)
        if arguments.reservation and (where or arguments.same_parent):
            raise Invalid(f"--{next(iter(where), 'same-parent')} cannot go with --reservation.")
        resources = typed.amounts_of(arguments.resources or (), "--resources")
        host = self.client.find_provider(arguments.hostname)
        if host is None:
            raise NotFound(
                f"The service knows no host named {arguments.hostname}. "
                "Run `placement agent` here first, or give --hostname."
                + lookup.near(self.client, [arguments.hostname])
            )
        request: ScheduleRequest = {
            "groups": {"job": {"resources": resources, "required": arguments.required}},
            "topology_policy": arguments.topology_policy,
            "in_tree": host["uuid"],
        }
        request.update(where)
        request.update(preempting)
        if arguments.same_parent:
            request["groups"]["job"]["same_parent"] = arguments.same_parent
        if arguments.gang:
            request["gang"] = consumer_names.gang_of(self.client, arguments.gang)
        if any(map(is_device_class, resources)):
            tree = devices.read_tree(self.client, host["uuid"])
            if forbidden := devices.traits_to_avoid(tree, arguments.required):
                request["groups"]["job"]["forbidden"] = forbidden
        if arguments.duration:
            request["duration"] = arguments.duration
        if not arguments.reservation:
            return request, arguments.project
        booked = reservation.await_window(self.client, arguments.reservation, host, self.warn)
        claim: ScheduleRequest = {"reservation": arguments.reservation, "in_tree": host["uuid"]}
        return claim, arguments.project or booked["project_id"]
