"""Taking from many trees in turn, so that one wide host cannot fill an answer."""

import itertools
from collections.abc import Iterable, Iterator

from placement.model.trees import Choice

_MOST_ROUNDS = 64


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

    def drain(self, streams: Iterable[Iterator[Choice]]) -> None:
        """Take from each stream to its end, which is quicker where all will be taken anyway."""
        found = list(itertools.islice(itertools.chain.from_iterable(streams), self.missing))
        self.taken += found
        self.missing -= len(found)

    def finish(self) -> list[Choice]:
        """Go round the streams that had something, until enough is taken or none has more."""
        while self.missing and self._waiting:
            streams, self._waiting = self._waiting, []
            if (rounds := min(self.missing // len(streams), _MOST_ROUNDS)) < 2:
                self.offer(streams)
                continue
            # Many rounds at once: the same result, with less switching between streams.
            runs = [list(itertools.islice(stream, rounds)) for stream in streams]
            self.taken += filter(None, itertools.chain(*itertools.zip_longest(*runs)))
            self.missing -= sum(map(len, runs))
            self._waiting = [s for s, run in zip(streams, runs, strict=True) if len(run) == rounds]
        return self.taken
