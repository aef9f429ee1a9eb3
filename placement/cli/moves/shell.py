"""Running the user's command for one move, while the signals that would end `placement` wait."""

import argparse
import contextlib
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from placement.cli import claim_variables, connection
from placement.cli.commands.queries import totals_of
from placement.model.errors import PlacementError

if TYPE_CHECKING:
    from placement.cli.moves.programs import Programs

BY_SIGNAL = 128  # a shell's exit status for signal N is this plus N
_HELD = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_STANDARD_ERROR = 2
_POLL_SECONDS = 0.1
# Left alone, the shell dies of a signal at once, and the status of a program that handles it is
# lost. With these it waits for the program, and gives up only if that has died of the signal.
_TRAPS = "".join(
    f"trap '[ $? -le {BY_SIGNAL} ] || exit {BY_SIGNAL + each}' {each.name.removeprefix('SIG')}; "
    for each in _HELD
)


def add_options(add: Callable[..., object]) -> None:
    meaning = "move the workload with this shell command, which gets $PLACEMENT_CONSUMER and more"
    add("--exec", type=_command, metavar="COMMAND", help=meaning)
    connection.add_keep_credentials(add)


def _command(text: str) -> str:
    # The shell would succeed, so an unset variable would move the records and no workload.
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return text


class Ending(NamedTuple):
    """How the command ended."""

    failure: str | None = None  # a sentence, or None if it succeeded
    was_killed: bool = False  # and so could not say how far it had come


class Shell:
    def __init__(self, command: connection.ClientCommand, line: str) -> None:
        self.signals: list[int] = []  # those that have been held back
        self._command, self._line = command, line
        self._answered = 0  # how many of the signals
        self._environment = command.environment_for_child()

    def say(self, message: object) -> None:
        """Print progress. A terminal that has hung up must not keep a move from its finish."""
        with contextlib.suppress(OSError):
            self._command.warn(message)

    @contextlib.contextmanager
    def holding_signals(self) -> Iterator[None]:
        """Note signals in `signals` instead of obeying them. One that is ignored stays so."""
        before = {
            each: signal.signal(each, lambda number, _: self.signals.append(number))
            for each in _HELD
            if signal.getsignal(each) != signal.SIG_IGN
        }
        try:
            yield
        finally:
            for each, handler in before.items():
                signal.signal(each, handler)

    def status_of_failure(self) -> int:
        """Return the exit status for work that was cut short, by a signal or otherwise."""
        return BY_SIGNAL + self.signals[0] if self.signals else self._command.failure_status

    def require_no_signal(self) -> None:
        if self.signals:
            raise PlacementError(f"Stopped by {signal.Signals(self.signals[0]).name}.")

    def run(self, move: Mapping[str, Any], placement: Mapping[str, Any]) -> Ending:
        """Run the command for a move to a placement, and return how it ended."""
        from placement.cli.moves.programs import watched

        with watched() as programs:
            if self.signals:
                return Ending("A signal came before the command was started.")
            try:
                process = subprocess.Popen(
                    _TRAPS + self._line,
                    shell=True,
                    env={**self._environment, **_variables(move, placement)},
                    stdin=subprocess.DEVNULL,
                    stdout=_STANDARD_ERROR,  # since standard output may be JSON
                )
            except (OSError, ValueError) as error:
                return Ending(f"The command cannot be started: {error}.")
            while process.returncode is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                self._answer_signals(programs)
            # A shell can miss that its child was killed, as in `program & wait`, and give 0.
            passed_on = self.signals[1 : self._answered]
            ending = _ending(-passed_on[0] if passed_on else process.returncode)
            # What an undisturbed command leaves behind is meant to stay, such as ssh's master.
            if ending.was_killed or self.signals:
                self._outlast(programs)
        return ending

    def _outlast(self, programs: "Programs") -> None:
        """Wait for the programs that have outlived the shell, since they may still be moving."""
        looks = 0
        while programs.any_runs():
            if (looks := looks + 1) == 2:  # the first may find only those that have just ended
                self.say("Waiting for the programs that the command has left running.")
            self._answer_signals(programs)
            time.sleep(_POLL_SECONDS)

    def _answer_signals(self, programs: "Programs") -> None:
        """Pass on every signal but the first."""
        for number in self.signals[self._answered :]:
            if self._answered:
                programs.signal(number)
            else:
                self.say("Stopping when the command ends. Another signal is passed on to it.")
            self._answered += 1


def _ending(status: int) -> Ending:
    """Return the meaning of the shell's status: -N if signal N ended it, and 128+N if its child."""
    number = -status if status < 0 else status - BY_SIGNAL
    if 0 < number < signal.NSIG:
        return Ending(f"The command was ended by signal {number}.", was_killed=True)
    return Ending(f"The command failed with status {status}." if status else None)


def _variables(move: Mapping[str, Any], placement: Mapping[str, Any]) -> dict[str, str]:
    return claim_variables.of(move["consumer"], placement) | {
        "PLACEMENT_NAME": move["name"] or "",
        "PLACEMENT_PROJECT": move["project_id"],
        "PLACEMENT_CONSUMER_TYPE": move["consumer_type"],
        "PLACEMENT_RESOURCES": orjson.dumps(totals_of(placement["allocations"])).decode(),
        "PLACEMENT_FROM_HOST": move["from"]["name"],
        "PLACEMENT_FROM_HOST_UUID": move["from"]["uuid"],
        "PLACEMENT_TO_HOST": placement["host"]["name"],
        "PLACEMENT_TO_HOST_UUID": placement["host"]["uuid"],
    }
