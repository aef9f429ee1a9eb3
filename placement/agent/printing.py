"""What `placement agent --dry-run` prints."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence

from placement.agent.describe.tree import Reported
from placement.agent.reconcile.cpu_changes import ids_of
from placement.agent.storage.discovery import DISK_GB
from placement.cli.terminal import one_line
from placement.model.cpus import format_cpu_list

_STEP = "  "
_WIDTH = 100


def lines(tree: Sequence[Reported], exports: Mapping[str, int | None]) -> Iterator[str]:
    yield from _subtrees(tree, None, "")
    for name, size in exports.items():
        if size:
            yield one_line(name)
            yield f"{_STEP}{DISK_GB}: {size}"


def _subtrees(tree: Sequence[Reported], parent: str | None, indent: str) -> Iterator[str]:
    for provider in tree:
        if provider.parent == parent:
            yield indent + one_line(provider.name)
            inner = indent + _STEP
            for fact in _facts(provider):
                yield textwrap.fill(
                    fact, _WIDTH, initial_indent=inner, subsequent_indent=inner + _STEP
                )
            yield from _subtrees(tree, provider.name, inner)


def _facts(provider: Reported) -> Iterator[str]:
    for name, each in provider.inventories.items():
        yield f"{name}: {each.total}" + (f" ({each.reserved} reserved)" if each.reserved else "")
    if provider.cores:
        yield f"cpus: {format_cpu_list(ids_of(provider))}"
    if provider.reserved_cpus:
        yield f"reserved cpus: {format_cpu_list(provider.reserved_cpus)}"
    if provider.traits:
        yield f"traits: {' '.join(sorted(provider.traits))}"
