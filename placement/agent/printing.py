"""What `placement agent --dry-run` prints."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence

from placement.agent.describe.tree import ProviderState
from placement.agent.storage.discovery import DISK_GB
from placement.cli.terminal import one_line
from placement.model.cpus import format_cpu_list

_INDENT = "  "
_WIDTH = 100


def lines(tree: Sequence[ProviderState], exports: Mapping[str, int | None]) -> Iterator[str]:
    """Yield the host's providers as an indented tree, then each export whose size is known."""
    yield from _subtrees(tree, None, "")
    for name, size in exports.items():
        if size:
            yield one_line(name)
            yield f"{_INDENT}{DISK_GB}: {size}"


def _subtrees(tree: Sequence[ProviderState], parent: str | None, indent: str) -> Iterator[str]:
    for provider in tree:
        if provider.parent == parent:
            yield indent + one_line(provider.name)
            inner = indent + _INDENT
            for detail in _details(provider):
                yield textwrap.fill(
                    detail, _WIDTH, initial_indent=inner, subsequent_indent=inner + _INDENT
                )
            yield from _subtrees(tree, provider.name, inner)


def _details(provider: ProviderState) -> Iterator[str]:
    for name, each in provider.inventories.items():
        yield f"{name}: {each.total}" + (f" ({each.reserved} reserved)" if each.reserved else "")
    if provider.cores:
        yield f"cpus: {format_cpu_list(provider.cpu_ids)}"
    if provider.reserved_cpus:
        yield f"reserved cpus: {format_cpu_list(provider.reserved_cpus)}"
    if provider.traits:
        yield f"traits: {' '.join(sorted(provider.traits))}"
