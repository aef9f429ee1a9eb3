"""The spelling of uuids, resource classes and traits."""

import re
from collections.abc import Iterable

import os_resource_classes
import os_traits

FPGA_CONTEXT = "FPGA_CONTEXT"
STANDARD_CLASSES: tuple[str, ...] = tuple(
    dict.fromkeys([*os_resource_classes.STANDARDS, FPGA_CONTEXT])
)
STANDARD_TRAITS: tuple[str, ...] = tuple(sorted(os_traits.get_traits()))
SHARES_VIA_AGGREGATE = "MISC_SHARES_VIA_AGGREGATE"
COMPUTE_STATUS_DISABLED = "COMPUTE_STATUS_DISABLED"
NUMA_ROOT = "HW_NUMA_ROOT"

CUSTOM_PREFIX = "CUSTOM_"
CUSTOM_FPGA_CONTEXT = CUSTOM_PREFIX + FPGA_CONTEXT  # its name in OpenStack Placement
MAX_NAME_LENGTH = 255
MAX_PROVIDER_NAME_LENGTH = 200

SYMBOL = re.compile(rf"[A-Z0-9_]{{1,{MAX_NAME_LENGTH}}}")
CUSTOM_SYMBOL = re.compile(rf"{CUSTOM_PREFIX}[A-Z0-9_]{{1,{MAX_NAME_LENGTH - len(CUSTOM_PREFIX)}}}")
_HEX_UUID = re.compile(r"[0-9a-f]{32}")


def standard_first(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (name.startswith(CUSTOM_PREFIX), name))


def canonical_uuid(text: str) -> str | None:
    """Return any usual spelling of a uuid in lower case with dashes, and None for other text."""
    digits = text.lower().removeprefix("urn:uuid:").strip("{}").replace("-", "")
    if not _HEX_UUID.fullmatch(digits):
        return None
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
