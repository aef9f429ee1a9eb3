"""The notation of Kubernetes for amounts of memory."""

import math
import re
from fractions import Fraction

from placement.model.errors import Invalid

MIB = 2**20

_DECIMAL: dict[str, int] = {unit: 1000**power for power, unit in enumerate(["", *"kMGTPE"])}
_BINARY: dict[str, int] = {f"{unit}i": 1024**power for power, unit in enumerate("KMGTPE", 1)}
_BYTES = _DECIMAL | _BINARY
_QUANTITY = re.compile(
    r"(?P<number>(?:[0-9]{1,19}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})(?:[eE][0-9]{1,2})?)"
    rf"(?P<unit>{'|'.join(_BYTES)})"
)


def parse_bytes(text: str) -> int:
    """Return the bytes in a quantity such as `1Gi` or `500M`, rounded up."""
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise Invalid(f"'{text[:80]}' is not a memory quantity such as 1Gi, 512Mi or 500M.")
    return math.ceil(Fraction(match["number"]) * _BYTES[match["unit"]])


def format_bytes(amount: int) -> str:
    """Return the shortest quantity that is exactly so many bytes."""
    whole = (f"{amount // size}{unit}" for unit, size in _BYTES.items() if not amount % size)
    return min(whole, key=len)
