"""Parsers for sysfs and procfs files. An absent file gives None, and a malformed one raises."""

import errno
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar

from placement.model.errors import Invalid, PlacementError
from placement.model.fleet import cpus

# ENODEV comes from a device being removed, and EBUSY from an FPGA port being reprogrammed.
_NO_VALUE = {errno.ENOENT, errno.ENODEV, errno.EBUSY}
_MOST_WARNINGS = 10

P = ParamSpec("P")
T = TypeVar("T")


class HardwareError(PlacementError):
    """A file of sysfs or procfs is missing, unreadable or malformed."""


class Faults:
    """Collects the errors of the files that discovery can do without."""

    def __init__(self) -> None:
        self._messages: dict[str, None] = {}  # an ordered set

    def tolerate(self, read: Callable[P, T | None], *args: P.args, **kwargs: P.kwargs) -> T | None:
        """Return what `read` returns, or None if it raises HardwareError."""
        try:
            return read(*args, **kwargs)
        except HardwareError as error:
            self._messages[f"{error} It is ignored."] = None
            return None

    def warnings(self) -> tuple[str, ...]:
        shown = tuple(self._messages)[:_MOST_WARNINGS]
        rest = len(self._messages) - len(shown)
        return (*shown, f"{rest} more files are ignored.") if rest else shown


def unreadable(path: Path, error: OSError) -> HardwareError:
    return HardwareError(f"Cannot read {path}: {error.strerror}.")


def malformed(path: Path, content: str, expected: str) -> HardwareError:
    return HardwareError(f"{path} is malformed: expected {expected}, found {content[:60]!r}.")


def text(path: Path) -> str | None:
    """Return the file's content, without the white space and NULs around it."""
    try:
        return path.read_text("ascii", errors="replace").strip("\0 \t\r\n")
    except OSError as error:
        if error.errno in _NO_VALUE:
            return None
        raise unreadable(path, error) from None


def value(path: Path, pattern: str, expected: str) -> str | None:
    """Return the first group of `pattern` in lower case. The pattern must match the whole file."""
    if (content := text(path)) is None:
        return None
    if not (match := re.fullmatch(pattern, content, re.DOTALL | re.IGNORECASE)):
        raise malformed(path, content, expected)
    return match[1].lower()


def count(path: Path) -> int | None:
    digits = value(path, r"(\d{1,10})", "a whole number")
    return None if digits is None else int(digits)


def optional_id(path: Path) -> int | None:
    """Return the id in the file, or None for the -1 that the kernel writes for an unknown id."""
    digits = value(path, r"(-1|\d{1,10})", "an id or -1")
    return None if digits is None or digits == "-1" else int(digits)


def cpu_list(path: Path) -> frozenset[int] | None:
    if (content := text(path)) is None:
        return None
    try:
        return cpus.parse_cpu_list(content)
    except Invalid:
        raise malformed(path, content, "a CPU list such as 0-3,8") from None


def cpu_set(folder: Path, list_name: str, mask_name: str, faults: Faults) -> frozenset[int]:
    """Return the CPUs in the list file, or else in the mask file, which is all old kernels have."""
    listed = faults.tolerate(cpu_list, folder / list_name)
    return listed or faults.tolerate(_cpu_mask, folder / mask_name) or frozenset()


def _cpu_mask(path: Path) -> frozenset[int] | None:
    """Return the CPUs in a mask, which is written as hex words of 32 bits, the highest first."""
    mask = value(path, r"([\da-f]{1,8}(?:,[\da-f]{8})*)", "a hex CPU mask")
    if mask is None:
        return None
    bits = int(mask.replace(",", ""), 16)
    return frozenset(cpu for cpu in range(bits.bit_length()) if bits >> cpu & 1)


def entries(folder: Path) -> list[Path]:
    """Return the folder's entries in sorted order, or none if it does not exist."""
    try:
        return [folder / name for name in sorted(os.listdir(folder))]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise unreadable(folder, error) from None


def numbered(folder: Path, prefix: str, suffix: str = "") -> dict[int, Path]:
    """Return the entries with names such as `node8`, keyed and sorted by their number."""
    pattern = re.compile(rf"{re.escape(prefix)}([0-9]+){re.escape(suffix)}")
    matches = ((pattern.fullmatch(path.name), path) for path in entries(folder))
    return dict(sorted((int(match[1]), path) for match, path in matches if match))
