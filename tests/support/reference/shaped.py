"""Checks an answer against the client's type for it."""

import typing


def shaped(answer, shape):
    """Return the answer, which must have each required member of the type and no unknown one."""
    assert shape.__required_keys__ <= set(answer) <= set(typing.get_type_hints(shape))
    return answer
