"""Turning a fleet file into the body of POST /fleet/apply. The service validates the values."""

import difflib
import unicodedata
from collections.abc import Callable, Collection
from typing import Any

from yaml import Node, ScalarNode, SequenceNode

from placement.cli import typed
from placement.cli.fleet_files import nodes
from placement.cli.fleet_files.nodes import InvalidLine, line_of
from placement.model.descriptions.pools import Pool
from placement.model.errors import Invalid, Problem
from placement.model.fleet.providers import INVENTORY_FIELDS

Json = dict[str, Any]

POOL_KEYS = list(Pool("", "").settings)
_KEYS = ["pools", "trees", "topology"]
_PROVIDER_KEYS = [
    *("name", "uuid", "inventories", "traits", "aggregates"),
    *("cpus", "enabled", "reason", "children"),
]


class RequestFile:
    """A parsed file: the request `body`, and the line that each part of it came from.

    A `path` names a part of the body as the service's errors do, such as `trees.0.inventories`.
    """

    def __init__(self, body: Json, lines: dict[str, int]) -> None:
        self.body = body
        self._lines = lines  # line numbers, by path in the body

    def located(self, problem: Problem) -> str:
        """Return a problem in words, after its line in the file, and its key where that helps."""
        known = path = problem["path"]
        while known and known not in self._lines:
            known = known.rpartition(".")[0]
        pool = path.removeprefix("pools.")  # whose name may have dots
        key = pool if pool in self.body.get("pools", ()) else _last_key(path)
        field = "" if key in ("trees", "descendants") else f"{key}: "
        line = f"line {self._lines[known]}: " if known else ""
        return f"{line}{field}{problem['detail']}"


class FleetFile(RequestFile):
    """A fleet file, or with `only_topology`, a file with what one has under that key."""

    def __init__(self, content: bytes, *, only_topology: bool = False) -> None:
        super().__init__({}, {})
        try:
            root = nodes.parse(content)
            top = {"topology": root} if only_topology else self._fields(root, "", "the file", _KEYS)
            self.body = {
                "pools": self._keyed(top["pools"], "pools", self._pool) if "pools" in top else {},
                "trees": self._listed(top["trees"], "trees", self._tree) if "trees" in top else [],
            }
            if "topology" in top:
                self.body["topology"] = self._topology(top["topology"], "topology")
        except RecursionError:
            raise Invalid("its aliases are nested too deeply.") from None

    def _fields(
        self, node: Node, path: str, what: str, allowed: Collection[str] | None = None
    ) -> dict[str, Node]:
        """Return a mapping's value nodes by key, and note their lines.

        It refuses keys that are not `allowed`, but skips top-level ones that start with `x-` or a
        dot.
        """
        found = {}
        for name, (key, value) in nodes.pairs(node, what).items():
            if allowed is None or name in allowed:
                self._lines[f"{path}.{name}" if path else name] = line_of(key)
                found[name] = value
                # If read as empty, a half-finished line would remove what it was meant to set.
                if path and name != "children" and value.value == "" and nodes.is_null(value):
                    raise InvalidLine(
                        line_of(key), f"{name} has no value. Give one, or leave it out."
                    )
            elif path or not name.startswith(("x-", ".")):
                close = difflib.get_close_matches(name[:80].lower(), allowed, n=1)
                hint = f"Did you mean {close[0]}?" if close else f"Use {', '.join(allowed)}."
                raise InvalidLine(line_of(key), f"{what} has no key '{name[:80]}'. {hint}")
        return found

    def _keyed(self, node: Node, path: str, read: Callable[[Node, str], Any]) -> Json:
        fields = self._fields(node, path, _last_key(path))
        return {name: read(value, f"{path}.{name}") for name, value in fields.items()}

    def _listed(self, node: Node, path: str, read: Callable[[Node, str], Any]) -> list[Any]:
        found = []
        for index, item in enumerate(nodes.items(node, _last_key(path))):
            self._lines[f"{path}.{index}"] = line_of(item)
            found.append(read(item, f"{path}.{index}"))
        return found

    def _pool(self, node: Node, path: str) -> Json:
        def setting(key: str, value: Node) -> object:
            if key == "full_cores_only":
                return nodes.flag(value, key)
            if key == "reserved_memory":
                return typed.items(_joined(value, key))
            is_keyword = key.endswith(("_policy", "_scope"))
            return _keyword(value, key) if is_keyword else _joined(value, key)

        return {
            key: setting(key, value)
            for key, value in self._fields(node, path, "a pool", POOL_KEYS).items()
            if key == "hosts" or not nodes.is_null(value)
        }

    def _topology(self, node: Node, path: str) -> Json:
        fields = self._fields(node, path, "a topology", ["levels", "domains"])
        return {
            key: self._listed(value, f"{path}.{key}", _name if key == "levels" else self._domain)
            for key, value in fields.items()
        }

    def _domain(self, node: Node, path: str) -> Json:
        fields = self._fields(node, path, "a domain", ["path", "hosts"])
        return {
            k: _joined(value, k) if k == "hosts" else self._listed(value, f"{path}.{k}", _name)
            for k, value in fields.items()
        }

    def _tree(self, node: Node, path: str) -> Json:
        """Return a tree with its nested children as one flat list, linked by `parent` indexes."""
        descendants: list[Json] = []

        def descend(fields: dict[str, Node], link: Json) -> None:
            for child in (
                nodes.items(fields["children"], "children") if "children" in fields else ()
            ):
                index = len(descendants)
                at = f"{path}.descendants.{index}"
                self._lines[at] = line_of(child)
                own = self._fields(child, at, "a child", _PROVIDER_KEYS)
                descendants.append(self._provider(own, at) | link)
                descend(own, {"parent": index})

        root = self._fields(node, path, "a tree", ["hosts", *_PROVIDER_KEYS])
        tree = self._provider(root, path)
        descend(root, {})
        return tree | {"descendants": descendants}

    def _provider(self, fields: dict[str, Node], path: str) -> Json:
        found: Json = {}
        for key, value in fields.items():
            at = f"{path}.{key}"
            match key:
                case "name" | "uuid":
                    found[key] = nodes.text(value, key)
                case "hosts":
                    found[key] = _joined(value, key)
                case "traits" | "aggregates":
                    found[key] = self._listed(value, at, _name)
                case "inventories":
                    found[key] = self._keyed(value, at, self._inventory)
                case "cpus":
                    found[key] = self._cpus(value, at)
        reason = fields.get("reason")
        if "enabled" in fields:
            self._lines[f"{path}.status"] = line_of(reason or fields["enabled"])
            found["status"] = {"enabled": nodes.flag(fields["enabled"], "enabled")}
            if isinstance(reason, SequenceNode):
                reasons = [nodes.text(each, "reason") for each in reason.value]
                found["status"]["disabled_for"] = reasons
            elif reason and not nodes.is_null(reason):
                found["status"]["reason"] = nodes.text(reason, "reason")
        elif reason:
            raise InvalidLine(line_of(reason), "a reason needs enabled: true or false beside it.")
        return found

    def _inventory(self, node: Node, path: str) -> Json:
        if isinstance(node, ScalarNode):
            return {"total": nodes.number(node, _last_key(path))}
        fields = self._fields(node, path, "an inventory", INVENTORY_FIELDS)
        return {key: nodes.number(value, key) for key, value in fields.items()}

    def _cpus(self, node: Node, path: str) -> Json:
        fields = self._fields(node, path, "cpus", ["cores", "reserved"])
        cores = nodes.items(fields["cores"], "cores") if "cores" in fields else []
        reserved = _cpu_ids(fields["reserved"]) if "reserved" in fields else []
        return {"cores": list(map(_cpu_ids, cores)), "reserved": reserved}


def _last_key(path: str) -> str:
    """Return the last step of a path that is not a list index."""
    return next((step for step in reversed(path.split(".")) if not step.isdigit()), path)


def _name(node: Node, path: str) -> str:
    return nodes.text(node, _last_key(path))


def _cpu_ids(node: Node) -> list[int | float]:
    """Return the CPU ids in a list, or in a scalar that holds just one."""
    listed = [node] if isinstance(node, ScalarNode) and not nodes.is_null(node) else None
    return [nodes.number(each, "a CPU id") for each in listed or nodes.items(node, "CPU ids")]


def _keyword(node: Node, what: str) -> str:
    """Return the node's text in lower case, after Unicode NFKC normalization."""
    return unicodedata.normalize("NFKC", nodes.text(node, what)).lower()


def _joined(node: Node, what: str) -> str:
    """Return a host list or a CPU list as text. The file may also give it as a YAML list."""
    parts = node.value if isinstance(node, SequenceNode) else [node]
    return ",".join(nodes.text(part, what) for part in parts)
