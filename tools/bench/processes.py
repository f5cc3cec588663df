"""Starts the programs that are measured: Google Benchmark programs, the compiler, and the peers' Python."""

import importlib
import json
import multiprocessing
import os
import re
import shlex
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

SECONDS_PER = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
# Otherwise glibc hands each large tensor back to the kernel, and the peers spend their time on page faults.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
Command = Sequence[str | Path]


class BenchError(Exception):
    """A measurement that cannot be made or trusted."""


def output_of(command: Command, environment: dict[str, str] | None = None) -> str:
    result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **(environment or {})})
    if result.returncode != 0:
        words = shlex.join(map(str, command))
        raise BenchError(f"{words} ended with status {result.returncode}:\n{result.stderr[-2000:]}")
    return result.stdout


def seconds_for(command: Command) -> float:
    start = time.perf_counter()
    output_of(command)
    return time.perf_counter() - start


def benchmark_command(program: Path, prefix: str, seconds: float) -> Command:
    """Runs the benchmarks whose names start with `prefix` and a slash."""
    # Not re.escape: POSIX expressions refuse its escaped spaces and hyphens.
    literal = re.sub(r"[][.*+?^$(){}|\\]", r"\\\g<0>", prefix)
    return [
        program,
        f"--benchmark_filter=^{literal}/",
        f"--benchmark_min_time={seconds}",
        "--benchmark_format=json",
    ]


def run_benchmarks(
    program: Path, prefix: str, seconds: float, environment: dict[str, str] | None = None
) -> dict[str, dict[str, Any]]:
    """The record of each benchmark, with its `seconds` added, by the part of its name that follows `prefix`."""
    output = output_of(benchmark_command(program, prefix, seconds), environment)
    if not output.strip():
        raise BenchError(f"{program.name} has no benchmark {prefix}")
    records = {}
    for record in json.loads(output)["benchmarks"]:
        name = record["name"].removeprefix(prefix).split("/real_time")[0].removeprefix("/")
        records[name] = record | {"seconds": record["real_time"] * SECONDS_PER[record["time_unit"]]}
    return records


def memory_of(process: int, field: str) -> int:
    """VmRSS is what a process has resident, and VmHWM the most that it had. ru_maxrss counts the parent's too."""
    found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def call_by_name(name: str, *arguments: Any) -> Any:
    module, function = name.split(".")
    return getattr(importlib.import_module(module), function)(*arguments)


class PeerProcess:
    """A second Python, so that this one imports no peer, and the peer's allocator can be set at its start."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        earlier = dict(os.environ)
        os.environ.update(environment)
        self.pool.submit(int).result()  # The first call starts the process.
        os.environ.clear()
        os.environ.update(earlier)

    def call(self, name: str, *arguments: Any) -> Any:
        """Calls MODULE.FUNCTION there."""
        return self.pool.submit(call_by_name, name, *arguments).result()

    def close(self) -> None:
        self.pool.shutdown()
