"""Which of a host's file systems count as DISK_GB, and how large they are."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from placement.agent.storage import exports, local, mounts
from placement.agent.storage.exports import Export
from placement.agent.storage.mounts import Mount
from placement.agent.storage.probes import Probes
from placement.model.errors import Invalid
from placement.model.providers import MAX_AMOUNT
from placement.model.reports import ReportedExport, is_same_size

ROOT_DISK = PurePosixPath("/")

_Sizes = Mapping[PurePosixPath, int]  # in GiB, by path


@dataclass(frozen=True, slots=True)
class Storage:
    """A host's storage. None stands for what is not known."""

    disk: int | None = None  # in GiB, and 0 if the host has none of its own to count
    exports: list[ReportedExport] | None = None
    warnings: list[str] = field(default_factory=list)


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
        self._last_sizes: _Sizes = {}

    def discover(self) -> Storage:
        """Return the sizes of the local disk and of the exports that the host can write to."""
        warnings: list[str] = []
        if (table := mounts.read(self._root, warnings)) is None:
            warnings.append(f"{self._root} has no mount table, so storage is skipped.")
            return Storage(warnings=warnings)
        mounted = list(_network_mounts(table, warnings))
        is_own_disk = self._is_own_disk(table, mounted, warnings)
        disks = [local.resolve(self._root, self._disk, table)] if is_own_disk else []
        for each in mounted:
            if each.is_on_loopback:
                warnings.append(
                    f"{str(each.mount.point)!r} is skipped: {each.mount.source!r} is a loopback "
                    "address, which does not say what server other hosts would see."
                )
        counted = [each for each in mounted if not each.is_on_loopback and not each.is_snapshot]
        writable = [each.mount.point for each in counted if not each.mount.is_read_only]
        sizes = self._measure([*disks, *writable], warnings)
        disk = sizes.get(disks[0]) if disks else (None if is_own_disk is None else 0)
        return Storage(disk, list(_reported(counted, sizes)), warnings)

    def _is_own_disk(
        self, table: list[Mount], mounted: list[Export], warnings: list[str]
    ) -> bool | None:
        """Return whether the disk is local and not exported, or None if that cannot be known."""
        disk = local.backing_mount(self._root, self._disk, table)
        if why := local.why_not_local(disk):
            warnings.append(f"{str(self._disk)!r} is not counted as the host's own disk: {why}.")
            return False
        listed = local.served_paths(self._root, warnings)
        own = (each for each in mounted if each.may_be_served_by(self._hostname))
        served = {each.path for each in own if not each.is_on_loopback or self._has(each, table)}
        holders = (
            local.backing_mount(self._root, path, table) for path in served | (listed or set())
        )
        if any(each and disk and local.may_hold(each, disk) for each in holders):
            return False
        if listed is None:
            warnings.append(f"{str(self._disk)!r} may be exported, and keeps its last inventory.")
            return None
        return True

    def _has(self, export: Export, table: list[Mount]) -> bool:
        """Return True if the export's path is a folder on one of this host's disks."""
        path = local.resolve(self._root, export.path, table)
        is_local = not local.why_not_local(mounts.containing(path, table))
        return is_local and os.path.isdir(self._root / path.relative_to("/"))

    def _measure(self, points: list[PurePosixPath], warnings: list[str]) -> _Sizes:
        """Return the size at each path, and add a warning for each that has none."""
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


def _network_mounts(table: list[Mount], warnings: list[str]) -> Iterator[Export]:
    for mount in table:
        try:
            if export := exports.shown_by(mount):
                yield export
        except Invalid as error:
            warnings.append(
                f"The {mount.fs_type} mount on {str(mount.point)!r} is ignored: {error}."
            )


def _reported(mounted: list[Export], sizes: _Sizes) -> Iterator[ReportedExport]:
    """Yield one export for each file system that some mount can write to.

    It has the name of the folder that is nearest to its top, and those of the others as aliases.
    """
    for same in _by_file_system(mounted, sizes):
        if writable := [each for each in same if not each.mount.is_read_only]:
            size = next(filter(None, (sizes.get(each.mount.point) for each in writable)), None)
            # A folder of another size has a quota, and is an export of its own to other hosts.
            alike = (each for each in same if not _differ(sizes.get(each.mount.point), size))
            aliases = {name for each in alike for name in each.names} - {same[0].name}
            yield ReportedExport(same[0].name, size, tuple(sorted(aliases)), same[0].file_system)


def _by_file_system(mounted: list[Export], sizes: _Sizes) -> list[list[Export]]:
    """Return the mounts of each file system, the shortest path first.

    Mounts are of one if the kernel gives them one device, or if they have a name in common. So is
    a folder within another of its size, unless NFS, whose folders can be file systems, says not.
    """
    groups: list[list[Export]] = []
    by_key: dict[object, list[Export]] = {}
    for export in sorted(mounted, key=lambda each: len(each.path.parts)):
        mount, file_system = export.mount, export.file_system
        keys: list[object] = [(file_system, each, export.path) for each in export.servers]
        keys += [(file_system, name) for name in sorted(export.names)]
        keys += [(file_system, mount.fs_type.rstrip("4"), mount.device)] if mount.device else []
        found = [by_key[key] for key in keys if key in by_key]
        if not (mount.device and mount.fs_type in exports.NFS):
            above = ((file_system, s, path) for path in export.path.parents for s in export.servers)
            found += (
                by_key[key]
                for key in above
                if key in by_key
                and not _differ(sizes.get(mount.point), sizes.get(by_key[key][0].mount.point))
            )
        if not found:
            groups.append([])
        group = found[0] if found else groups[-1]
        group.append(export)
        by_key |= dict.fromkeys(keys, group)
    for group in groups:
        group.sort(key=lambda each: (len(each.path.parts), each.name))
    return groups


def _differ(size: int | None, other: int | None) -> bool:
    return bool(size and other and not is_same_size(size, other))
