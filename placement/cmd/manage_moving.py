"""placement-manage db import and export: their progress bar, and what they print."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from placement.cli.terminal import printable
from placement.cmd.tool import open_database, synced_database
from placement.conf.loading import Configuration
from placement.db import tables, unfinished_import
from placement.model.errors import Invalid
from placement.service.moving import openstack_tables as old
from placement.service.moving.bulk import Progress
from placement.service.moving.exporting.exporter import export_database
from placement.service.moving.importing.importer import import_database
from placement.service.moving.problems import CopyStopped
from placement.service.provider_side.trait_rules import state_pattern_of

_IMPORTED = {
    tables.providers.name: "Providers",
    tables.trees.name: "Trees",
    tables.inventories.name: "Inventories",
    tables.provider_traits.name: "Trait links",
    tables.provider_aggregates.name: "Aggregate links",
    tables.consumers.name: "Consumers",
    tables.allocations.name: "Allocations",
    tables.resource_classes.name: "New resource classes",
    tables.traits.name: "New traits",
}
_EXPORTED = {
    old.providers.name: "Providers",
    old.inventories.name: "Inventories",
    old.provider_traits.name: "Trait links",
    old.provider_aggregates.name: "Aggregate links",
    old.consumers.name: "Consumers",
    old.allocations.name: "Allocations",
}


def import_(configuration: Configuration, arguments: argparse.Namespace) -> None:
    settings = configuration.settings
    if arguments.abandon:
        with synced_database(settings) as database:
            was_marked = database.write(unfinished_import.clear)
        print("The import is abandoned." if was_marked else "No import is unfinished.")
        return
    with open_database(settings) as database, _copying("imported") as progress:
        report = import_database(
            database, arguments.url, settings.placement, progress, final=arguments.final
        )
    for table, label in _IMPORTED.items():
        print(f"{label}: {report.rows[table]:,}")
    for repair, cases in report.repairs.items():
        if cases:
            print(f"{repair.description}: {cases:,}")
    if report.overfull_inventories:
        print(f"Inventories used beyond their capacity: {report.overfull_inventories:,}")
    if states := [name for name in report.traits if state_pattern_of(name, settings.traits)]:
        _warn(
            f"These traits are named as states: {', '.join(sorted(states))}. They keep working, "
            "but a new name like them is refused, and Nova then gives that host no traits at all. "
            "If your provider.yaml files make such names, add them to [traits] exempt_patterns."
        )
    _conclude("import", report.source_change, arguments.final)


def export(configuration: Configuration, arguments: argparse.Namespace) -> None:
    try:
        with open_database(configuration.settings) as database, _copying("exported") as progress:
            report = export_database(database, arguments.url, progress, final=arguments.final)
    except BaseException:
        # OpenStack Placement would take no notice of a mark like that of an unfinished import.
        _warn("Do not start OpenStack Placement on a target that an export has not filled.")
        raise
    for table, label in _EXPORTED.items():
        print(f"{label}: {report.rows[table]:,}")
    if report.losses:
        print("\nOpenStack Placement cannot hold these:")
        for loss in report.losses:
            print(f"{loss.what}: {loss.count:,}. {loss.outcome}")
            for name in loss.names:
                print(f"  {printable(name)}")
        print()
    _conclude("export", report.source_change, arguments.final)


def _conclude(copy: str, source_change: str | None, final: bool) -> None:
    if source_change:
        _warn(source_change)
    as_it_was = " as it was at the start" if source_change else ""
    print(f"The {copy} is complete. Counts and usage match the source{as_it_was}.")
    if not final:
        print("It was a rehearsal, so give the copy to no clients.")


def _warn(message: str) -> None:
    sys.stdout.flush()  # so that both streams keep their order in one log
    print(f"Warning: {printable(message)}", file=sys.stderr)


@contextmanager
def _copying(done: str) -> Iterator[Progress]:
    """Yield the function that moves a progress bar. If the copy stops, print each problem."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    bar = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    task = bar.add_task("Preparing", total=None)
    try:
        with bar:
            yield lambda stage, rows, total: bar.update(
                task, description=stage, completed=rows, total=total
            )
    except CopyStopped as stopped:
        for problem in stopped.reasons:
            print(printable(f"{problem}."), file=sys.stderr)
        raise Invalid(f"Nothing was {done}. Problems: {len(stopped.reasons):,}.") from stopped
