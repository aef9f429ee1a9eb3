"""The mount table. Reading it touches none of the file systems that it lists."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from placement.model.errors import Invalid

_OCTAL = re.compile(rb"\\([0-3][0-7]{2})")
# Fields are split at single spaces, since a source may be empty.
_FORMATS = {
    "proc/self/mountinfo": re.compile(
        rb"\d+ \d+ (?P<device>\d+:\d+) \S+ (?P<point>/[^ ]*) \S+ (?:\S+ )*?"
        rb"- (?P<fs_type>\S+) (?P<source>[^ ]*) (?P<options>.*)"
    ),
    "proc/mounts": re.compile(
        rb"(?P<source>[^ ]*) (?P<point>/[^ ]*) (?P<fs_type>\S+) (?P<options>.*?)(?: \d+ \d+)?"
    ),
}


@dataclass(frozen=True, slots=True)
class Mount:
    point: PurePosixPath
    fs_type: str
    source: str
    options: dict[str, str]
    device: str | None  # major:minor, which only mountinfo gives

    def shares_disk_with(self, other: "Mount") -> bool:
        """Return True if both mounts draw on the same space.

        Bind mounts do, as do btrfs subvolumes and the datasets of one zpool.
        """
        if self.fs_type == other.fs_type == "zfs":
            return self.source.split("/")[0] == other.source.split("/")[0]
        return (
            self == other
            or (self.device is not None and self.device == other.device)
            or (self.source.startswith("/dev/") and self.source == other.source)
        )


def read(root: Path) -> list[Mount] | None:
    """Return the topmost mount on each mount point, or None if `root` has no mount table."""
    for name, pattern in _FORMATS.items():
        if (path := root / name).exists():
            lines = enumerate(path.read_bytes().rstrip(b"\0").splitlines(), 1)
            found = [_parse(pattern, line, f"{path}, line {at}") for at, line in lines if line]
            return list({mount.point: mount for mount in found}.values())
    return None


def containing(path: PurePosixPath, mounts: list[Mount]) -> Mount | None:
    """Return the mount that `path` lies on, which has the longest matching mount point."""
    above = [mount for mount in mounts if path.is_relative_to(mount.point)]
    return max(above, key=lambda mount: len(mount.point.parts), default=None)


def unescape(field: bytes) -> str:
    r"""Decode the octal escapes that the kernel and exportfs write, such as \040 for a space."""
    return os.fsdecode(_OCTAL.sub(lambda match: bytes([int(match[1], 8)]), field))


def _parse(pattern: re.Pattern[bytes], line: bytes, place: str) -> Mount:
    match = pattern.fullmatch(line)
    if not match or "\0" in unescape(match["point"]):
        raise Invalid(f"{place}: {os.fsdecode(line[:80])!r} does not describe a mount.")
    fields = {name: unescape(value) for name, value in match.groupdict().items()}
    options = (option.partition("=") for option in fields["options"].split(","))
    return Mount(
        PurePosixPath("/", fields["point"].lstrip("/")),  # pathlib would keep a leading //
        fields["fs_type"],
        fields["source"],
        {key: value for key, _, value in options},
        fields.get("device"),
    )
