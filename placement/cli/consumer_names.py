"""Finding consumers and gangs by the words that people type: a uuid, or a consumer's name."""

import argparse
import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from placement.cli import typed
from placement.model.errors import Invalid, NotFound, listed
from placement.model.names import MAX_NAME_LENGTH, canonical_uuid

if TYPE_CHECKING:
    from placement.client import Client, shapes

GANG_HELP = "by its uuid, or by a member's name or uuid"


def name(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty")
    if len(text) > MAX_NAME_LENGTH and not _uuids_in(text):
        raise argparse.ArgumentTypeError(f"a name has at most {MAX_NAME_LENGTH} characters")
    return text.strip()


ARGUMENT: dict[str, Any] = {"type": name, "metavar": "CONSUMER", "help": "a uuid or a name"}


def uuids_of(client: "Client", words: Iterable[str]) -> dict[str, str]:
    """Return the uuid for each name, and each uuid for itself.

    A uuid is never taken for a name, or another's consumer could stand in for one that is gone.
    """
    found: dict[str, str] = {}
    for word in words:
        if uuids := _uuids_in(word):
            found |= dict(zip(uuids, uuids, strict=True))
            continue
        matches = [each["uuid"] for each in _named(client, word)]
        if len(matches) > 1:
            raise Invalid(
                f"{len(matches)} consumers are named {word}. Give a uuid: {listed(matches)}."
            )
        found[word] = matches[0]
    return found


def uuid_of(client: "Client", word: str) -> str:
    """Return the uuid of the one consumer that a word names."""
    uuid, *others = uuids_of(client, [word]).values()
    if others:
        raise Invalid("Give one consumer.")
    return uuid


def gang_of(client: "Client", word: str) -> str:
    """Return the uuid of the gang that a word names, or that its consumers are in."""
    from placement.client import NotFound

    if not canonical_uuid(word):
        members = _named(client, word)
    elif not (members := list(itertools.islice(client.consumers(gang=word, page_size=1), 1))):
        try:
            members = [client.get_consumer(word)]
        except NotFound:
            return word
    gangs = {each["gang"] for each in members if each["gang"]}
    if len(gangs) != 1:
        where = f"in several gangs. Give one: {listed(gangs)}" if gangs else "in no gang"
        raise Invalid(f"--gang: {word} is {where}.")
    return gangs.pop()


def _uuids_in(word: str) -> list[str]:
    return items if all(map(canonical_uuid, items := typed.items(word))) else []


def _named(client: "Client", word: str) -> list["shapes.Consumer"]:
    if found := list(client.consumers(name=word)):
        return found
    raise NotFound(f"No consumer is named {word}.")
