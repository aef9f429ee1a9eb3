"""Finding names by a part of them, alike on every engine."""

import unicodedata

import sqlalchemy as sa

from placement.db.sql.conditions import Condition
from placement.model.names import MAX_NAME_LENGTH


def contains_in_any_case(name: sa.ColumnElement[str], text: str) -> Condition:
    """Return the condition that the name has the text in it, whatever the case of its letters.

    Not every engine folds case beyond ASCII, so other text becomes a regular expression that lists
    the spellings of each character.
    """
    if text.isascii():
        return name.icontains(text, autoescape=True)
    text = unicodedata.normalize("NFC", text)
    if len(text) > MAX_NAME_LENGTH:
        return sa.false()
    return name.regexp_match("".join(map(_any_spelling, text)))


def _any_spelling(character: str) -> str:
    """Return a regular expression, valid on every engine, for the character in either case."""
    if character.isascii() and not character.isalnum():
        return f"\\{character}"
    cases = {character, character.lower(), character.upper(), character.casefold()}
    if "\N{GREEK SMALL LETTER SIGMA}" in cases:
        cases.add("\N{GREEK SMALL LETTER FINAL SIGMA}")
    decomposed = {unicodedata.normalize("NFD", each) for each in cases if each.isalpha()}
    return f"(?:{'|'.join(sorted(cases | decomposed))})"
