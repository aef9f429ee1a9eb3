"""Finding consumers and gangs by the words that people type: a uuid, or a consumer's name."""

import argparse
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from placement.cli import typed
from placement.model.errors import Invalid, NotFound, listed
from placement.model.names import canonical_uuid

if TYPE_CHECKING:
    from placement.client import Client, shapes

GANG_HELP = "by its uuid, or by a member's name or uuid"


def name(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return text.strip()


def uuids_of(client: "Client", words: Iterable[str]) -> dict[str, str]:
    """Return a uuid for each word, or for each item of one that is a list and no name."""
    found = {}
    for word in words:
        items = typed.items(word)
        is_list = len(items) > 1 and (all(map(canonical_uuid, items)) or not _called(client, word))
        for each in items if is_list else [word.strip(", ")]:
            matches = [own["uuid"] for own in _called(client, each)]
            if len(matches) > 1:
                raise Invalid(
                    f"{len(matches)} consumers are named {each}. Give a uuid: {listed(matches)}."
                )
            if not (matches or canonical_uuid(each)):
                raise NotFound(f"No consumer is named {each}.")
            found[each] = matches[0] if matches else each
    return found


def gang_of(client: "Client", word: str) -> str:
    """Return the uuid of the gang that a word names, or that its consumers are in."""
    members = _called(client, word)
    if not members and canonical_uuid(word):
        return word
    if not members:
        raise NotFound(f"--gang: no consumer is named {word}.")
    gangs = {each["gang"] for each in members if each["gang"]}
    if len(gangs) != 1:
        where = f"in several gangs. Give one: {listed(gangs)}" if gangs else "in no gang"
        raise Invalid(f"--gang: {word} is {where}.")
    return gangs.pop()


def _called(client: "Client", word: str) -> list["shapes.Consumer"]:
    """Return the consumer with this uuid or, if there is none, all those with this name."""
    from placement.client import NotFound

    with suppress(NotFound):
        if canonical_uuid(word):
            return [client.get_consumer(word)]
    return list(client.consumers(name=word))
