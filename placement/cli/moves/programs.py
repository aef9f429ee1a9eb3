"""The processes of one command: its shell, and all that the shell starts."""

import contextlib
import sys
from collections.abc import Iterator

import psutil

from placement.cli.jobs import processes


class Programs:
    """The descendants of this process, but for what earlier commands have left behind."""

    def __init__(self) -> None:
        self._earlier = set(psutil.Process().children())

    def signal(self, number: int) -> None:
        processes.signal_all(self._all(), number)

    def any_runs(self) -> bool:
        """It reaps those that have ended, so the shell's status must have been read."""
        found = self._all()
        for each in found:
            with contextlib.suppress(psutil.TimeoutExpired):
                each.wait(0)
        return bool(found)

    def _all(self) -> list[psutil.Process]:
        """Parents come first, so that none sees its child die before it has the signal itself."""
        found = [each for each in psutil.Process().children() if each not in self._earlier]
        for child in found.copy():
            with contextlib.suppress(psutil.NoSuchProcess):
                found += child.children(recursive=True)
        return found


@contextlib.contextmanager
def watched() -> Iterator[Programs]:
    """Yield the programs that start from now on. Only Linux keeps track of an orphan."""
    with contextlib.ExitStack() as stack:
        if sys.platform == "linux":
            processes.adopt_orphans()
            stack.callback(processes.adopt_orphans, False)
        yield Programs()
