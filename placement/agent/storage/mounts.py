"""The mount table. Reading it touches none of the file systems that it lists."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

_OCTAL = re.compile(rb"\\([0-3][0-7]{2})")
# Fields are split at single spaces, since a source may be empty. The kernel escapes only spaces,
# tabs, newlines and backslashes, so any other byte is part of a field.
_FORMATS = {
    "proc/self/mountinfo": re.compile(
        rb"(?P<id>\d+) (?P<parent_id>\d+) (?P<device>\d+:\d+) [^ ]+ (?P<point>/[^ ]*)"
        rb"(?: (?P<flags>[^ ]+) (?:[^ ]+ )*?"
        rb"- (?P<fs_type>[^ ]+) (?P<source>[^ ]*) (?P<options>.*))?"
    ),
    "proc/mounts": re.compile(
        rb"(?P<source>[^ ]*) (?P<point>/[^ ]*)(?: (?P<fs_type>[^ ]+) (?P<options>[^ ]*))?"
    ),
}


@dataclass(frozen=True, slots=True)
class Mount:
    point: PurePosixPath
    fs_type: str  # empty if its line is malformed
    source: str = ""
    options: dict[str, str] = field(default_factory=dict)  # the mount's, and its file system's
    device: str | None = None  # major:minor, which only mountinfo gives, like the ids
    id: bytes = b""
    parent_id: bytes = b""
    is_writable_elsewhere: bool = False  # the file system is, whatever this mount of it allows

    @property
    def is_read_only(self) -> bool:
        return "ro" in self.options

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


def read(root: Path, warnings: list[str]) -> list[Mount] | None:
    """Return the mounts that no other hides, or None if `root` has no readable table.

    A malformed line is added to `warnings`. If it has a mount point, that is of an unknown type.
    """
    for name, pattern in _FORMATS.items():
        try:
            lines = (root / name).read_bytes().rstrip(b"\0").split(b"\n")
        except FileNotFoundError:
            continue
        except OSError as error:
            warnings.append(f"Cannot read {root / name}: {error.strerror}.")
            continue
        found = []
        for number, line in enumerate(lines, 1):
            if mount := _parse(pattern, line):
                found.append(mount)
            if line.strip() and not (mount and mount.fs_type):
                warnings.append(
                    f"{root / name}, line {number}: {os.fsdecode(line[:80])!r} does not describe a "
                    "mount. It is ignored."
                )
        return _visible(found)
    return None


def _visible(table: list[Mount]) -> list[Mount]:
    """Return the mounts less those under a later one, on the same point or on a folder above."""
    ids = {mount.id for mount in table}
    positions = {(mount.parent_id, mount.point): at for at, mount in enumerate(table)}
    hidden: set[bytes] = set()
    for at, mount in enumerate(table):
        # Had the mount above come first, it would be this one's parent and not its sibling.
        above = (positions.get((mount.parent_id, each), 0) for each in mount.point.parents[:-1])
        is_covered = mount.parent_id in ids and any(position > at for position in above)
        if mount.id and (is_covered or mount.parent_id in hidden):
            hidden.add(mount.id)
    return list({mount.point: mount for mount in table if mount.id not in hidden}.values())


def containing(path: PurePosixPath, mounts: list[Mount]) -> Mount | None:
    """Return the mount that `path` lies on, which has the longest matching mount point."""
    above = [mount for mount in mounts if path.is_relative_to(mount.point)]
    return max(above, key=lambda mount: len(mount.point.parts), default=None)


def unescape(escaped: bytes) -> str:
    r"""Decode the octal escapes that the kernel and exportfs write, such as \040 for a space."""
    return os.fsdecode(_OCTAL.sub(lambda match: bytes([int(match[1], 8)]), escaped))


def _parse(pattern: re.Pattern[bytes], line: bytes) -> Mount | None:
    match = pattern.match(line)
    if not match or "\0" in unescape(match["point"]):
        return None
    fields = match.groupdict(b"")
    listed = b"%s,%s" % (fields.get("flags", b""), fields["options"].rstrip())
    options = (unescape(option).partition("=") for option in listed.split(b","))
    return Mount(
        PurePosixPath("/", unescape(fields["point"]).lstrip("/")),  # pathlib keeps a leading //
        unescape(fields["fs_type"]),
        unescape(fields["source"]),
        {key: value for key, _, value in options},
        fields.get("device", b"").decode() or None,
        fields.get("id", b""),
        fields.get("parent_id", b""),
        b"rw" in fields["options"].rstrip().split(b","),
    )
