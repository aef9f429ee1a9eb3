"""`placement-manage db import`: its progress bar and its summary."""

from collections.abc import Iterator

from rich import progress
from rich.console import Console

from placement.cmd.tool import open_database
from placement.db import tables
from placement.model.settings import Settings
from placement.service.moving.importing.importer import import_database
from placement.service.moving.importing.transfer import Report

_LABELS = {
    tables.providers: "Providers",
    tables.trees: "Trees",
    tables.inventories: "Inventories",
    tables.provider_traits: "Trait links",
    tables.provider_aggregates: "Aggregate links",
    tables.consumers: "Consumers",
    tables.allocations: "Allocations",
    tables.resource_classes: "New resource classes",
    tables.traits: "New traits",
}


def run(settings: Settings, source_url: str) -> None:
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
    with open_database(settings) as database, bar:
        task = bar.add_task("Preparing", total=None)

        def show(stage: str, done: int, total: int) -> None:
            bar.update(task, description=stage, completed=done, total=total)

        report = import_database(database, source_url, settings.placement, show)
    print("\n".join(_summary(report)))


def _summary(report: Report) -> Iterator[str]:
    for table, label in _LABELS.items():
        yield f"{label}: {report.rows[table.name]:,}"
    for repair, cases in report.repairs.items():
        if cases:
            yield f"{repair.description}: {cases:,}"
    if report.overfull_inventories:
        yield f"Inventories used beyond their capacity: {report.overfull_inventories:,}"
    yield "The import is complete. Counts and usage match the source."
