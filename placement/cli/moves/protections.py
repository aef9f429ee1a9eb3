"""The options that keep consumers out of a plan."""

import argparse
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from placement.cli import connection, consumer_names, typed
from placement.model.errors import NotFound

if TYPE_CHECKING:
    from placement.client import Client, shapes


def add_options(add: Callable[..., object]) -> None:
    meaning = "do not move this one, by uuid or name; may be repeated"
    add("--fixed", action="append", type=consumer_names.name, metavar="CONSUMER", help=meaning)
    meaning = "nor any of this project"
    add("--fixed-project", action="extend", type=typed.phrases, metavar="ID", help=meaning)
    add("--fixed-type", action=typed.Items, metavar="TYPE", help="nor any of this type")


def fixed_of(command: connection.ClientCommand, arguments: argparse.Namespace) -> "shapes.Fixed":
    """Return what must stay. A value that matches no one may be a typo, so --exec refuses it."""
    uuids = consumer_names.uuids_of(command.client, arguments.fixed or ())
    fixed: shapes.Fixed = {
        "consumers": sorted(set(uuids.values())),
        "projects": sorted(set(arguments.fixed_project or ())),
        "consumer_types": sorted(set(map(typed.consumer_type, arguments.fixed_type or ()))),
    }
    if idle := ", ".join(_unmatched(command.client, fixed)):
        if arguments.exec:
            raise NotFound(f"No consumer matches {idle}, so nothing was moved.")
        command.warn(f"No consumer matches {idle}. --exec would refuse that.")
    return fixed


def _unmatched(client: "Client", fixed: "shapes.Fixed") -> Iterator[str]:
    from placement.client import NotFound

    def has_any(**only: Any) -> bool:
        return any(client.consumers(page_size=1, **only))

    for uuid in fixed["consumers"]:
        try:
            client.get_consumer(uuid)
        except NotFound:
            yield f"--fixed {uuid}"
    yield from (f"--fixed-project {e}" for e in fixed["projects"] if not has_any(project_id=e))
    yield from (
        f"--fixed-type {e}" for e in fixed["consumer_types"] if not has_any(consumer_type=e)
    )
