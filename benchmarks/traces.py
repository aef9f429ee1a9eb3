"""The hosts and tasks of Alibaba's GPU trace of 2023, from the folder that `--trace` names."""

import csv
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from benchmarks.client import BenchmarkError

T = TypeVar("T")

SOURCE = "data/csv of github.com/hkust-adsl/kubernetes-scheduler-simulator (Apache-2.0)"
VARIANTS = ("default", "gpuspec33")


class Host(NamedTuple):
    millicpus: int
    memory_mb: int
    gpus: int
    model: str


class Task(NamedTuple):
    millicpus: int
    memory_mb: int
    shares: tuple[int, ...]  # thousandths, each of one GPU
    models: frozenset[str]  # of which any will do. With none, all will.


class Trace(NamedTuple):
    hosts: Sequence[Host]
    tasks: Mapping[str, Sequence[Task]]  # by variant


def read(folder: Path) -> Trace:
    hosts = _table(folder / "openb_node_list_gpu_node.csv", _host)
    tasks = {name: _table(folder / f"openb_pod_list_{name}.csv", _task) for name in VARIANTS}
    for name, listed in tasks.items():
        if not any(sum(task.shares) > 0 for task in listed):
            raise BenchmarkError(f"--trace {folder}: no task of `{name}` wants a GPU")
    return Trace(hosts, tasks)


def _table(path: Path, parse: Callable[[dict[str, str]], T]) -> list[T]:
    try:
        with path.open(newline="") as file:
            rows = [parse(row) for row in csv.DictReader(file, restval="")]
        if not rows:
            raise ValueError("it has no rows")
    except KeyError as error:
        raise BenchmarkError(f"--trace {path}: it has no column {error}") from error
    except (OSError, ValueError, csv.Error) as error:
        raise BenchmarkError(f"--trace {path}: {error}") from error
    return rows


def _host(row: dict[str, str]) -> Host:
    return Host(int(row["cpu_milli"]), int(row["memory_mib"]), int(row["gpu"]), row["model"])


def _task(row: dict[str, str]) -> Task:
    shares = (int(row["gpu_milli"]),) * int(row["num_gpu"])
    models = frozenset(row["gpu_spec"].split("|")) - {""}
    return Task(int(row["cpu_milli"]), int(row["memory_mib"]), shares, models)
