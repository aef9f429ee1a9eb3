"""How a client connects, and how long it keeps trying."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

DEFAULT_TIMEOUT = 30.0


@dataclass(frozen=True, slots=True)
class Tls:
    ca_file: str | None = None  # in place of the system's authorities
    cert_file: str | None = None
    key_file: str | None = None
    insecure: bool = False


@dataclass(frozen=True, slots=True)
class Retries:
    """How often a client tries, and how many seconds it pauses in between."""

    attempts: int = 4  # of one request, while the service is unavailable
    conflict_attempts: int = 10  # of one read-modify-write
    first_pause: float = 0.1
    longest_pause: float = 10.0

    def pauses(self, attempts: int) -> Iterator[float]:
        """Yield the seconds to wait between attempts.

        This is exponential backoff, with jitter so that a fleet does not retry in step.
        """
        for done in range(attempts - 1):
            yield min(self.first_pause * 2**done, self.longest_pause) * random.uniform(0.5, 1)
