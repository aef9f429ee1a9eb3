"""Taking from many trees in turn, so that one wide host cannot fill an answer."""

from collections.abc import Iterable, Iterator

from placement.model.trees import Choice


class Turns:
    def __init__(self, wanted: int) -> None:
        self.missing = wanted
        self.taken: list[Choice] = []
        self._waiting: list[Iterator[Choice]] = []

    def offer(self, streams: Iterable[Iterator[Choice]]) -> None:
        """Give each stream one turn, until enough is taken."""
        for stream in streams:
            if (choice := next(stream, None)) is not None:
                self.taken.append(choice)
                self._waiting.append(stream)
                self.missing -= 1
                if not self.missing:
                    return

    def finish(self) -> list[Choice]:
        """Go round the streams that had something, until enough is taken or none has more."""
        while self.missing and self._waiting:
            streams, self._waiting = self._waiting, []
            self.offer(streams)
        return self.taken
