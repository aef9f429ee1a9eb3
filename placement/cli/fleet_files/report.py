"""The report of the changes that `apply` made or would make."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from string import Template
from typing import Any

from placement.cli.fleet_files import names
from placement.cli.terminal import one_line
from placement.model.applying import HOST, Action


def lines(changes: Sequence[Mapping[str, Any]], *, dry_run: bool) -> Iterator[str]:
    """Yield the report's lines. Hosts that change in the same way share one entry."""
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for change in changes:
        host, name = change["host"] or "", change["name"]
        if names.is_listable(host) and host in name:
            label = names.template(name, host)
        else:
            label, host = name.replace("$", "$$"), ""
        alike[change["action"], change["kind"], label, *change["details"]].append(host)
    for (action, kind, label, *details), hosts in alike.items():
        name = Template(label).substitute({HOST: names.folded(hosts)})
        yield f"{'+' if action == Action.CREATE else '~'} {kind} {one_line(name)}"
        if dry_run or action == Action.UPDATE:
            yield from (f"    {one_line(detail)}" for detail in details)
    count = Counter(change["action"] for change in changes)
    created, updated = count[Action.CREATE], count[Action.UPDATE]
    if not changes:
        yield "Nothing to change."
    elif dry_run:
        yield f"Would create {created:,} and change {updated:,}. Nothing was written."
    else:
        yield f"Created {created:,} and changed {updated:,}."
