"""The report of the changes that `apply` made or would make."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from string import Template
from typing import Any

from placement.cli.fleet_files import names
from placement.cli.terminal import one_line
from placement.model.descriptions.applying import HOST, Action


def lines(
    changes: Sequence[Mapping[str, Any]], left: Sequence[Mapping[str, Any]], *, dry_run: bool
) -> Iterator[str]:
    """Yield the report's lines: the changes, what was left, and the sums."""
    yield from change_lines(changes, dry_run=dry_run)
    if left:
        yield "Left as others have set it. --prune would change:"
    for _, kind, name, details in _folded(left):
        yield f"  {kind} {one_line(name)}"
        yield from (f"    {one_line(detail)}" for detail in details)
    count = Counter(change["action"] for change in changes)
    created, updated = count[Action.CREATE], count[Action.UPDATE]
    if not changes:
        yield "Nothing to change."
    elif dry_run:
        yield f"Would create {created:,} and change {updated:,}. Nothing was written."
    else:
        yield f"Created {created:,} and changed {updated:,}."


def change_lines(changes: Sequence[Mapping[str, Any]], *, dry_run: bool) -> Iterator[str]:
    for action, kind, name, details in _folded(changes):
        subject = kind if kind == name == "topology" else f"{kind} {one_line(name)}"
        yield f"{'+' if action == Action.CREATE else '~'} {subject}"
        if dry_run or action == Action.UPDATE:
            yield from (f"    {one_line(detail)}" for detail in details)


def overruled_lines(notes: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """Yield a line for each provider of which the file says what its agent contradicts."""
    for _, _, name, details in _folded(notes):
        yield f"{name} is reported by an agent. {'; '.join(details)}."


def _folded(changes: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, str, str, list[str]]]:
    """Yield each change's action, kind, name and details. Hosts that change alike share one."""
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for change in changes:
        host, name = change["host"] or "", change["name"]
        if names.is_listable(host) and host in name:
            label = names.template(name, host)
        else:
            label, host = name.replace("$", "$$"), ""
        alike[change["action"], change["kind"], label, *change["details"]].append(host)
    for (action, kind, label, *details), hosts in alike.items():
        yield action, kind, Template(label).substitute({HOST: names.folded(hosts)}), details
