"""Values in the kernel's files. An absent file gives None, and a malformed one an error."""

import errno
import os
import re
from pathlib import Path

from placement.model import cpus
from placement.model.errors import Invalid, PlacementError

# Besides ENOENT: a device that is going away, and an FPGA port while it is reprogrammed.
_NO_VALUE = {errno.ENOENT, errno.ENODEV, errno.EBUSY}


class HardwareError(PlacementError):
    """A file of sysfs or procfs is missing, unreadable or malformed."""


def unreadable(path: Path, error: OSError) -> HardwareError:
    return HardwareError(f"Cannot read {path}: {error.strerror}.")


def malformed(path: Path, content: str, expected: str) -> HardwareError:
    return HardwareError(f"{path} is malformed: expected {expected}, found {content[:60]!r}.")


def text(path: Path) -> str | None:
    try:
        return path.read_text("ascii", errors="replace").strip("\0 \t\r\n")
    except OSError as error:
        if error.errno in _NO_VALUE:
            return None
        raise unreadable(path, error) from None


def value(path: Path, pattern: str, expected: str) -> str | None:
    """The first group of `pattern`, which has to match the whole file."""
    if (content := text(path)) is None:
        return None
    if not (match := re.fullmatch(pattern, content, re.DOTALL | re.IGNORECASE)):
        raise malformed(path, content, expected)
    return match[1].lower()


def count(path: Path) -> int | None:
    digits = value(path, r"(\d{1,10})", "a whole number")
    return None if digits is None else int(digits)


def optional_id(path: Path) -> int | None:
    """The kernel writes -1 for an id that it does not know."""
    digits = value(path, r"(-1|\d{1,10})", "an id or -1")
    return None if digits is None or digits == "-1" else int(digits)


def cpu_list(path: Path) -> frozenset[int] | None:
    if (content := text(path)) is None:
        return None
    try:
        return cpus.parse_cpu_list(content)
    except Invalid:
        raise malformed(path, content, "a CPU list such as 0-3,8") from None


def cpu_set(folder: Path, list_name: str, mask_name: str) -> frozenset[int] | None:
    """Old kernels have only the mask: hex words of 32 bits, the highest first."""
    if (listed := cpu_list(folder / list_name)) is not None:
        return listed
    mask = value(folder / mask_name, r"([\da-f]{1,8}(?:,[\da-f]{8})*)", "a hex CPU mask")
    if mask is None:
        return None
    bits = int(mask.replace(",", ""), 16)
    return frozenset(cpu for cpu in range(bits.bit_length()) if bits >> cpu & 1)


def entries(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder))]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise unreadable(folder, error) from None


def numbered(folder: Path, prefix: str, suffix: str = "") -> dict[int, Path]:
    """Entries such as `node8`, by their number and in its order."""
    pattern = re.compile(rf"{re.escape(prefix)}([0-9]+){re.escape(suffix)}")
    matches = ((pattern.fullmatch(path.name), path) for path in entries(folder))
    return dict(sorted((int(match[1]), path) for match, path in matches if match))
