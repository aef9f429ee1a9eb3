"""Which of a host's file systems count as DISK_GB, and how large they are."""

import math
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from placement.agent.storage import exports, mounts
from placement.agent.storage.exports import Export
from placement.agent.storage.mounts import Mount
from placement.agent.storage.probes import Probes
from placement.model.providers import MAX_AMOUNT

DISK_GB = "DISK_GB"
ROOT_DISK = PurePosixPath("/")

_UNIONS = {"fuse.mergerfs", "mergerfs"}
_NOT_DISKS = {"tmpfs", "ramfs", "rootfs", "squashfs", "autofs", *_UNIONS}
_SIZE_TOLERANCE = 0.01


@dataclass(frozen=True, slots=True)
class Storage:
    """A host's storage. Sizes are in GiB, and None means that one could not be measured."""

    disk: int | None = None  # 0 if the host has none of its own to count
    exports: dict[str, int | None] | None = None  # by the name of the sharing provider
    warnings: list[str] = field(default_factory=list)


def is_same_size(one: int, other: int) -> bool:
    """Return True if two sizes are within 1% of each other.

    The size that ZFS and others report drifts as they fill, which is not worth a write.
    """
    return math.isclose(one, other, rel_tol=_SIZE_TOLERANCE)


class StorageDiscovery:
    """Measures storage in every round, and remembers the last sizes in order to ignore drift."""

    def __init__(
        self,
        root: Path,
        hostname: str,
        disk: PurePosixPath = ROOT_DISK,
        probes: Probes | None = None,
    ) -> None:
        self._root, self._hostname, self._disk = root, hostname, disk
        self._probes = probes or Probes()
        self._last_sizes: dict[PurePosixPath, int] = {}

    def discover(self) -> Storage:
        """Return the sizes of the local disk and of the mounted exports."""
        table = mounts.read(self._root)
        if table is None:
            return Storage(warnings=[f"{self._root} has no mount table, so storage is skipped."])
        warnings = []
        mounted: dict[Export, Mount] = {}
        served = exports.served_paths(self._root)
        for mount in table:
            if not (export := exports.shown_by(mount)):
                continue
            if export.is_on_loopback or exports.is_served_by(mount, self._hostname):
                served.add(export.path)
            if export.is_on_loopback:
                warnings.append(
                    f"{str(mount.point)!r} is skipped: mount {mount.source!r} by the address "
                    "that other hosts use, or it would count twice."
                )
            else:
                mounted.setdefault(export, mount)
        disks = [self._disk] if self._counts_disk(table, served) else []
        sizes = self._measure([*disks, *(mount.point for mount in mounted.values())], warnings)
        return Storage(
            sizes.get(self._disk) if disks else 0, _deduplicated(mounted, sizes), warnings
        )

    def _counts_disk(self, table: list[Mount], exported: set[PurePosixPath]) -> bool:
        """Return True if the disk is local and not exported. Otherwise only its export counts."""
        disk = mounts.containing(self._disk, table)
        if disk is None or disk.fs_type in _NOT_DISKS or exports.shown_by(disk):
            return False
        holders = filter(None, (mounts.containing(path, table) for path in exported))
        # The table does not list a union's branches, so one that is exported may hold the disk.
        return not any(each.fs_type in _UNIONS or each.shares_disk_with(disk) for each in holders)

    def _measure(
        self, points: list[PurePosixPath], warnings: list[str]
    ) -> dict[PurePosixPath, int]:
        """Return the size in GiB at each mount point, and add a warning for each that has none."""
        paths = {point: self._root / point.relative_to("/") for point in points}
        outcomes = self._probes.measure(paths.values())
        sizes = {}
        for point, path in paths.items():
            if isinstance(size := outcomes[path], str):
                warnings.append(
                    f"{str(point)!r} cannot be measured, and keeps its last inventory: {size}."
                )
            else:
                last = self._last_sizes.get(point, 0)
                sizes[point] = last if is_same_size(last, size) else min(size, MAX_AMOUNT)
        self._last_sizes = sizes
        return sizes


def _deduplicated(
    mounted: dict[Export, Mount], sizes: dict[PurePosixPath, int]
) -> dict[str, int | None]:
    """Return the size of each export, by provider name.

    Several folders of one remote file system count as one export, the one nearest to its top.
    """

    def is_part_of(export: Export, other: Export) -> bool:
        mount, others = mounted[export], mounted[other]
        if export.server != other.server:
            return False
        if mount.device:
            return mount.device == others.device
        size, other_size = sizes.get(mount.point), sizes.get(others.point)
        differs = size and other_size and not is_same_size(size, other_size)
        return export.path.is_relative_to(other.path) and not differs

    kept: list[Export] = []
    for export in sorted(mounted, key=lambda each: (len(each.path.parts), each.name)):
        if not any(is_part_of(export, other) for other in kept):
            kept.append(export)
    return {export.name: sizes.get(mounted[export].point) for export in kept}
