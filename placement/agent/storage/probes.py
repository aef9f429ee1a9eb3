"""Measuring file systems with a timeout, since statvfs on a dead network mount never returns."""

import os
import threading
import time
from collections.abc import Iterable
from pathlib import Path

TIMEOUT_SECONDS = 5.0
_GIB = 2**30


class _Probe(threading.Thread):
    """One measurement, in a daemon thread so that the process can exit while it hangs."""

    def __init__(self, path: Path) -> None:
        super().__init__(name=f"probe {path}", daemon=True)
        self.path = path
        self.outcome: int | str = "it does not answer"
        self.by_device: dict[str, os.statvfs_result] = {}

    def run(self) -> None:
        try:
            found, device = os.statvfs(self.path), os.stat(self.path).st_dev
        except OSError as error:
            self.outcome = error.strerror or str(error)
        else:
            self.by_device = {f"{os.major(device)}:{os.minor(device)}": found}
            self.outcome = found.f_blocks * found.f_frsize // _GIB or "it is smaller than 1 GiB"


class Probes:
    """Measures paths in parallel, with at most one thread for each path."""

    def __init__(self, timeout: float = TIMEOUT_SECONDS) -> None:
        self.timeout = timeout
        self._running: dict[Path, _Probe] = {}

    def measure(self, paths: Iterable[Path]) -> dict[Path, int | str]:
        """Return each path's size in GiB, or the reason why it has none.

        A path whose last probe still hangs gets no new one, and is not waited for again.
        """
        requested = set(paths)
        self._running = {path: probe for path, probe in self._running.items() if probe.is_alive()}
        fresh = [_Probe(path) for path in requested - self._running.keys()]
        for probe in fresh:
            probe.start()
            self._running[probe.path] = probe
        deadline = time.monotonic() + self.timeout
        for probe in fresh:
            probe.join(max(0, deadline - time.monotonic()))
        return {path: self._running[path].outcome for path in requested}

    def fsid(self, path: Path, device: str | None) -> int:
        """Return the f_fsid of a path that was just measured, or 0 unless it is on `device`.

        In a copy of a host's files, a mount point is only a folder of another file system.
        """
        found = self._running[path].by_device.get(device or "")
        return found.f_fsid if found else 0
