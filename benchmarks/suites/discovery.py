import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.client import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.report import Row
from placement.agent.hardware import discover
from tests.support.processes import sysfs

_CORES = 256
# The process is too brief to sample, so it states its own peak.
_PLACEMENT = """
import sys
from placement.cmd.main import main
status = main()
print(open("/proc/self/status").read(), file=sys.stderr)
sys.exit(status)
"""


def run(lab: Lab) -> Iterator[Row]:
    """`placement agent --dry-run --root`, the whole process, on a made-up host of 512 CPUs."""
    with tempfile.TemporaryDirectory() as folder:
        root = sysfs.interleaved(Path(folder, "made-up"), _CORES).root
        _dry_run(root)  # fills the caches
        times, peaks = zip(*(_dry_run(root) for _ in range(lab.runs)), strict=True)
        yield {
            "Command": "`placement agent --dry-run`",
            "CPUs": len(discover(root).cpus),
            "ms": statistics.median(times) * 1000,
            "MiB": max(peaks),
        }


def _dry_run(root: Path) -> tuple[float, float]:
    command = [sys.executable, "-c", _PLACEMENT, "agent", "--dry-run", f"--root={root}"]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    peak = re.search(r"VmHWM:\s*(\d+) kB", done.stderr)
    if done.returncode or not peak:
        raise BenchmarkError(f"placement agent failed:\n{done.stderr.partition('Name:')[0]}")
    return seconds, int(peak[1]) / 1024
