"""Which of a host's file systems count as DISK_GB, and how large they are."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from placement.agent.storage import exports, identity, local, mounts
from placement.agent.storage.exports import Export
from placement.agent.storage.mounts import Mount
from placement.agent.storage.probes import Probes
from placement.model.descriptions.reports import Protocol, ReportedExport, is_same_size
from placement.model.errors import Invalid
from placement.model.fleet.providers import MAX_AMOUNT

ROOT_DISK = PurePosixPath("/")

# Where a kubelet mounts volumes, wherever its own folder is. They are the pods', and no host's.
_OF_PODS = re.compile(
    r"/pods/[^/]+/(volumes/[^/]+~|volume-subpaths/)|/plugins/kubernetes\.io/|/kubelet/plugins/"
)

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
        *,
        whole_host: bool = False,
    ) -> None:
        self._root, self._hostname, self._disk = root, hostname, disk
        self._probes, self._whole_host = probes or Probes(), whole_host
        self._last_sizes: _Sizes = {}

    def discover(self) -> Storage:
        """Return the sizes of the local disk and of the exports that the host can write to."""
        warnings: list[str] = []
        if (table := mounts.read(self._root, warnings)) is None:
            warnings.append(f"{self._root} has no mount table, so storage is skipped.")
            return Storage(warnings=warnings)
        mounted = list(_network_mounts(table, warnings))
        disk = local.backing_mount(self._root, self._disk, table)
        with_disk = [each for each in mounted if disk and self._has_disk(each, disk, table)]
        served = local.served_paths(self._root, warnings)
        is_own_disk = self._is_own_disk(disk, table, served, bool(with_disk), warnings)
        disks = [local.resolve(self._root, self._disk, table)] if is_own_disk else []
        for each in mounted:
            if each.is_on_loopback:
                warnings.append(
                    f"{str(each.mount.point)!r} is skipped: {each.mount.source!r} is a loopback "
                    "address, which does not say what server other hosts would see."
                )
        counted = [each for each in mounted if not each.is_on_loopback and not each.is_snapshot]
        # A read-only mount is measured only if a writable one may be a part of it.
        servers = {s for each in counted if not each.mount.is_read_only for s in each.servers}
        counted = [each for each in counted if not servers.isdisjoint(each.servers)]
        sizes = self._measure([*disks, *(each.mount.point for each in counted)], warnings)
        size = sizes.get(disks[0]) if disks else (None if is_own_disk is None else 0)
        groups = _by_file_system(counted, sizes)
        found = [each for same in groups for each in _reported(same, sizes, with_disk)]
        return Storage(size, self._identified(found, table, served or set(), warnings), warnings)

    def _identified(
        self,
        found: list[tuple[Export, ReportedExport]],
        table: list[Mount],
        served: set[PurePosixPath],
        warnings: list[str],
    ) -> list[ReportedExport]:
        """Return the exports with the evidence by which the service tells them from others."""
        volumes = identity.nfs_volumes(self._root, warnings)
        ids = {
            top.mount.point: identity.fsids(top, self._fsid(top.mount), volumes) for top, _ in found
        }
        from_here = {top.mount.point for top, _ in found if self._is_served_from_here(top, table)}

        def are_apart(one: Export, other: Export) -> bool:
            own, others = ids[one.mount.point], ids[other.mount.point]
            if one is other or own != others or {one.protocol, other.protocol} != {Protocol.NFS}:
                return False
            if not own and _differ_by_device(one, other):
                return True
            # Hosts that pool their disks all export one path, and often under one fsid.
            is_pooled = one.path in served or local.are_pooled(one.mount, other.mount, table)
            is_alike = one.path == other.path and {one.mount.point, other.mount.point} - from_here
            return bool(is_alike and is_pooled)

        return [
            replace(
                export,
                protocol=top.protocol.value,
                fsids=ids[top.mount.point],
                is_own=top.mount.point in from_here,
                apart_from=tuple(each.name for other, each in found if are_apart(top, other)),
            )
            for top, export in found
        ]

    def _fsid(self, mount: Mount) -> int:
        return self._probes.fsid(self._root / mount.point.relative_to("/"), mount.device)

    def _is_served_from_here(self, export: Export, table: list[Mount]) -> bool:
        """Return True if the host serves an export from a disk that no other host can have."""
        if export.protocol is not Protocol.NFS or not export.may_be_served_by(self._hostname):
            return False
        return not local.why_not_local(local.backing_mount(self._root, export.path, table))

    def _is_own_disk(
        self,
        disk: Mount | None,
        table: list[Mount],
        listed: set[PurePosixPath] | None,
        is_mounted: bool,
        warnings: list[str],
    ) -> bool | None:
        """Return whether the disk is local and not exported, or None if that cannot be known."""
        why = local.why_not_local(disk, whole_host=self._whole_host)
        if disk and not why:
            if is_mounted or any(self._is_on(disk, path, table) for path in listed or ()):
                why = "it is exported, and counts as that export"
            elif listed is None:
                warnings.append(f"{str(self._disk)!r} may be exported, and keeps its inventory.")
                return None
        if why:
            warnings.append(f"{str(self._disk)!r} is not counted as the host's own disk: {why}.")
        return not why

    def _has_disk(self, export: Export, disk: Mount, table: list[Mount]) -> bool:
        """Return True if the disk is this network mount, or the host serves it from the disk."""
        return export.mount == disk or (
            export.may_be_served_by(self._hostname)
            and (not export.is_on_loopback or self._is_local_folder(export.path, table))
            and self._is_on(disk, export.path, table)
        )

    def _is_on(self, disk: Mount, path: PurePosixPath, table: list[Mount]) -> bool:
        holder = local.backing_mount(self._root, path, table)
        return holder is not None and local.may_hold(holder, disk)

    def _is_local_folder(self, path: PurePosixPath, table: list[Mount]) -> bool:
        path = local.resolve(self._root, path, table)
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
    for mount in (each for each in table if not _OF_PODS.search(str(each.point))):
        try:
            if export := exports.shown_by(mount):
                yield export
        except Invalid as error:
            warnings.append(
                f"The {mount.fs_type} mount on {str(mount.point)!r} is ignored: {error}."
            )


def _reported(
    same: list[Export], sizes: _Sizes, with_disk: list[Export]
) -> Iterator[tuple[Export, ReportedExport]]:
    """Yield the top mount and the export of one file system, if some mount can write to it.

    It has the name of the folder that is nearest to its top, and those of the others as aliases.
    An alias lasts, so only a folder that is known to have the top's size gives one.
    """
    top = same[0]
    size = next(filter(None, (sizes.get(e.mount.point) for e in same if e.path == top.path)), None)
    own_sizes = [size if each.path == top.path else sizes.get(each.mount.point) for each in same]
    pairs = list(zip(same, own_sizes, strict=True))
    alike = [each for each, own in pairs if size and own and is_same_size(own, size)]
    if is_writable := not all(each.mount.is_read_only for each in alike):
        aliases = tuple(sorted({name for each in alike for name in each.names} - {top.name}))
        has_disk = any(each in with_disk for each in same)
        yield top, ReportedExport(top.name, size, aliases, top.file_system, has_disk)
    for each, own in pairs:
        if each in alike or each.mount.is_read_only:
            continue
        if not (size and own):  # whatever it was, it stays
            yield each, ReportedExport(each.name, None, tuple(sorted(each.names)), each.file_system)
        elif not is_writable:  # a folder with a quota, in a file system that is otherwise closed
            yield from _reported([each], sizes, with_disk)


def _by_file_system(mounted: list[Export], sizes: _Sizes) -> list[list[Export]]:
    """Return the mounts of each file system, the shortest path first.

    Mounts are of one if the kernel gives them one device, or if they have a name in common. So is
    a folder within another, unless there is evidence against it.
    """
    groups: list[list[Export]] = []
    by_key: dict[object, list[Export]] = {}
    for export in sorted(mounted, key=lambda each: len(each.path.parts)):
        mount, file_system = export.mount, export.file_system
        keys: list[object] = [(file_system, each, export.path) for each in export.servers]
        keys += [(file_system, name) for name in sorted(export.names)]
        keys += [(file_system, mount.fs_type.rstrip("4"), mount.device)] if mount.device else []
        found = [by_key[key] for key in keys if key in by_key]
        above = ((file_system, s, path) for path in export.path.parents for s in export.servers)
        found += (
            by_key[key]
            for key in above
            if key in by_key and _may_hold(by_key[key][0], export, sizes)
        )
        if not found:
            groups.append([])
        group = found[0] if found else groups[-1]
        group.append(export)
        by_key |= dict.fromkeys(keys, group)
    for group in groups:
        group.sort(key=lambda each: (len(each.path.parts), each.name))
    return groups


def _may_hold(outer: Export, inner: Export, sizes: _Sizes) -> bool:
    """Return True unless a folder is known to be another file system than one above it."""
    one, other = outer.mount, inner.mount
    if _differ_by_device(outer, inner):
        return False
    size, other_size = sizes.get(one.point), sizes.get(other.point)
    return not (size and other_size) or is_same_size(size, other_size)


def _differ_by_device(one: Export, other: Export) -> bool:
    """Return True if two mounts of one server are known by their devices to be two file systems.

    NFS gives one file system one device, as long as it is mounted with the same options.
    """
    first, second = one.mount, other.mount
    is_comparable = first.options == second.options and one.servers[0] == other.servers[0]
    is_shared = one.protocol is Protocol.NFS and "nosharecache" not in first.options
    return is_shared and is_comparable and first.device != second.device
