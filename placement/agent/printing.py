"""What `placement agent --dry-run` prints."""

import textwrap
from collections.abc import Iterator, Sequence

from placement.cli.terminal import one_line
from placement.model.descriptions.export_likeness import OVERLAPPING, KnownExport, likeness
from placement.model.descriptions.reports import ReportedExport, ReportedProvider
from placement.model.fleet.cpus import PCPU, format_cpu_list
from placement.model.fleet.hardware import DISK_GB, format_distances

_INDENT = "  "
_WIDTH = 100


def lines(tree: Sequence[ReportedProvider], exports: Sequence[ReportedExport]) -> Iterator[str]:
    """Yield the host's providers as an indented tree, then each export whose size is known."""
    yield from _subtrees(tree, None, "")
    measured = [KnownExport.of_report(each) for each in exports if each.size]
    for at, export in enumerate(measured):
        yield one_line(export.uuid)
        yield f"{_INDENT}{DISK_GB}: {export.size}"
        if same := [each.uuid for each in measured[:at] if likeness(each, export) in OVERLAPPING]:
            yield f"{_INDENT}counted once with {one_line(same[0])}, which may be the same space"


def _subtrees(tree: Sequence[ReportedProvider], parent: str | None, indent: str) -> Iterator[str]:
    for provider in tree:
        if provider.parent == parent:
            yield indent + one_line(provider.name)
            inner = indent + _INDENT
            for detail in _details(provider):
                yield textwrap.fill(
                    detail, _WIDTH, initial_indent=inner, subsequent_indent=inner + _INDENT
                )
            yield from _subtrees(tree, provider.name, inner)


def _details(provider: ReportedProvider) -> Iterator[str]:
    for name, each in provider.inventories.items():
        if each:
            reserved = f" ({each.reserved} reserved)" if each.reserved else ""
            yield f"{name}: {each.total}{reserved}"
    if PCPU in provider.inventories:
        yield f"cpus: {format_cpu_list(provider.cpus.ids)}"
    if provider.cpus.reserved:
        yield f"reserved cpus: {format_cpu_list(provider.cpus.reserved)}"
    if PCPU in provider.inventories and provider.cpus.caches:
        yield f"L3 caches: {' '.join(map(format_cpu_list, provider.cpus.caches))}"
    if provider.distances:
        yield f"distances: {format_distances(provider.distances)}"
    if provider.gpu_ids:
        yield f"gpu ids: {' '.join(provider.gpu_ids)}"
    if provider.traits:
        yield f"traits: {' '.join(sorted(provider.traits))}"
