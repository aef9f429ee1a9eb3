"""Resolving names, uuids and host lists to providers, and uuids to names.

The number of requests stays small, however many providers are named.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlencode

from placement.cli import suggestions, typed
from placement.model.descriptions import hostlists
from placement.model.errors import Invalid, NotFound, PlacementError, listed
from placement.model.names import MAX_PROVIDER_NAME_LENGTH, canonical_uuid
from placement.model.requests.explanations import no_such_hosts

if TYPE_CHECKING:
    from placement.client import Client, shapes

Tree = Mapping[str, Any]

_HOST_LIST_SYNTAX = re.compile(r"\[\s*[0-9]|,")
_MEMBER_OF = re.compile(r"(!?(?:in:)?)(.*)", re.DOTALL)
_MAX_QUERY_LENGTH = 3000  # gunicorn takes a request line of 4,094 bytes
_MAX_TREE_READS = 8


class FoundProvider(NamedTuple):
    """A provider as GET /trees gives it, with the tree that it is in."""

    name: str
    uuid: str
    provider: Mapping[str, Any]
    tree: Tree


def providers_in(trees: Iterable[Tree]) -> Iterator[FoundProvider]:
    return (
        FoundProvider(p["name"], p["uuid"], p, tree) for tree in trees for p in tree["providers"]
    )


def expand_host_list(word: str) -> list[str]:
    """Return the names in a host list. Any other word is one name, whatever it contains."""
    return hostlists.expand(word) if _HOST_LIST_SYNTAX.search(word) else [word]


def find_exact(client: "Client", word: str) -> "shapes.Provider | None":
    """Return the provider with that uuid, or else the one with that name, or else None."""
    if (uuid := canonical_uuid(word)) and (found := client.list_providers(uuid=uuid)):
        return found[0]
    return client.find_provider(word) if 0 < len(word) <= MAX_PROVIDER_NAME_LENGTH else None


def uuid_of(client: "Client", word: str) -> str:
    """Return the uuid of the provider with that name or uuid, or raise NotFound."""
    if found := find_exact(client, word):
        return found["uuid"]
    raise _unknown(client, [word])


def provider(client: "Client", word: str) -> FoundProvider:
    return providers(client, [uuid_of(client, word)])[0]


def providers(client: "Client", words: Sequence[str]) -> list[FoundProvider]:
    """Return the providers that `words` name, each once and in the order given.

    A word is a name, a uuid or a host list. If a provider has the word as its name, it is not read
    as a host list. Any unknown name raises NotFound.
    """
    if len(words) == 1 and (one := find_exact(client, words[0])):
        return [_index(client.trees(in_tree=one["uuid"]))[one["uuid"]]]
    if len(words) == 1 and expand_host_list(words[0]) == list(words):
        raise _unknown(client, words)
    known = _index_of_named_hosts(client, words) or _index(client.trees())
    names = [
        name for word in words for name in ([word] if word in known else expand_host_list(word))
    ]
    found = {name: known.get(canonical_uuid(name) or name) or known.get(name) for name in names}
    if missing := [name for name, each in found.items() if each is None]:
        raise _unknown(client, missing, {each.name for each in known.values()})
    return list({each.uuid: each for each in found.values() if each}.values())


def names_of(client: "Client", uuids: Iterable[str]) -> dict[str, str]:
    """Return provider names by uuid. One that was deleted meanwhile gets its uuid as its name.

    It reads one tree at a time, and after a few trees lists all providers instead.
    """
    requested = list(uuids)
    names: dict[str, str] = {}
    for trees_read in range(_MAX_TREE_READS + 1):
        unknown = next((uuid for uuid in requested if uuid not in names), None)
        if unknown is None:
            break
        found = client.list_providers(in_tree=unknown if trees_read < _MAX_TREE_READS else None)
        names |= {unknown: unknown} | {each["uuid"]: each["name"] for each in found}
    return {uuid: uuid for uuid in requested} | names


def aggregate(client: "Client", word: str) -> str:
    """Return the uuid of an aggregate, given that uuid or the name of its pool."""
    if uuid := canonical_uuid(word):
        return uuid
    pools = {pool["name"]: pool["aggregate"] for pool in client.list_pools()}
    if word not in pools:
        hint = suggestions.did_you_mean([word], pools)
        raise NotFound(f"{word} is neither an aggregate's uuid nor a pool's name.{hint}")
    return pools[word]


def member_of(client: "Client", value: str) -> str:
    """Return one member_of value with each pool name replaced by the uuid of its aggregate."""
    ((prefix, words),) = _MEMBER_OF.findall(value)[:1]
    return str(prefix) + ",".join(aggregate(client, word) for word in typed.items(words))


def require_hosts(client: "Client", names: list[str]) -> None:
    """Raise NotFound if a name in --hosts is not that of a host. The service would pass it over."""
    if unknown := set(names) - {each["name"] for each in client.tree_summaries(names)}:
        hint = suggestions.did_you_mean(unknown, (each["name"] for each in client.tree_summaries()))
        raise NotFound(f"--hosts: {no_such_hosts(unknown)}.{hint}")


def require_class(client: "Client", name: str) -> None:
    if not client.has_class(name):
        hint = suggestions.did_you_mean([name], client.list_classes())
        raise NotFound(f"There is no resource class {name}.{hint}")


def _index_of_named_hosts(
    client: "Client", words: Sequence[str]
) -> dict[str, FoundProvider] | None:
    """Return an index of just the trees that the words seem to name, or None if that misses any.

    This spares reading the whole fleet. The agent names providers HOST:PART, so the text before a
    colon is a good guess at the root's name.
    """
    try:
        names = [name for word in words for name in expand_host_list(word)]
    except Invalid:
        return None
    hosts = sorted({*names, *(name.partition(":")[0] for name in names)} - {""})
    if len(urlencode({"name": hosts}, doseq=True, errors="replace")) > _MAX_QUERY_LENGTH:
        return None
    known = _index(client.trees(names=hosts))
    return known if all(name in known for name in names) else None


def _index(trees: Iterable[Tree]) -> dict[str, FoundProvider]:
    """Return the trees' providers, keyed by both name and uuid."""
    found = list(providers_in(trees))
    return {each.name: each for each in found} | {each.uuid: each for each in found}


def _unknown(client: "Client", words: Sequence[str], known: Iterable[str] = ()) -> NotFound:
    hint = near(client, words, known)
    return NotFound(f"No provider has the name or uuid {listed(words)}.{hint}")


def near(client: "Client", words: Sequence[str], known: Iterable[str] = ()) -> str:
    """Return a question that suggests providers with names like these, or "".

    `known` is the names of all providers, if they have been read already.
    """
    with contextlib.suppress(PlacementError):  # the token may not be allowed to list them
        if names := [word for word in words if not canonical_uuid(word)]:
            known = known or (each["name"] for each in client.list_providers())
            return suggestions.did_you_mean(names, known)
    return ""
