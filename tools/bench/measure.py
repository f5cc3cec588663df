"""Takes the measurements. In each round every contestant takes its turn, so that drift hits them alike."""

import hashlib
import os
import platform
import re
import statistics
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from processes import (
    KEEP_FREED_MEMORY,
    BenchError,
    PeerProcess,
    output_of,
    run_benchmarks,
    seconds_for,
)

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(__file__).parent / "programs"
TOLERANCE = 1e-3  # Of the largest value.
SETTLING_SECONDS = 1.5  # A virtual machine's host can take this long to give an idle core its full share again.
# Seconds or bytes, by who or what was measured. A peer that is not installed has no entry.
Figures = dict[str, float]


def installed(*modules: str) -> bool:
    return all(find_spec(module) for module in modules)


def processor_name() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()


class Bench:
    def __init__(self, build: Path, folder: Path, seconds: float, rounds: int, with_peers: bool, seed: int) -> None:
        self.build, self.folder, self.seconds, self.rounds, self.seed = build, folder, seconds, rounds, seed
        self.has_torch = with_peers and installed("torch", "safetensors")
        self.has_onnxruntime = with_peers and installed("onnxruntime", "onnx", "safetensors")
        found = re.search(r"^CMAKE_CXX_COMPILER:\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.MULTILINE)
        self.compiler = [found[1] if found else "c++", "-std=c++20", "-O2"]

        peaks = [run_benchmarks(self.program("peak_bench"), "peak", seconds)[""] for _ in range(rounds)]
        self.peak_flops = max(peak["flops"] for peak in peaks)
        self.workers, self.simd_level = int(peaks[0]["workers"]), peaks[0]["label"]
        # Everyone gets the number of threads that tilegrad chose for this machine.
        os.environ["OMP_NUM_THREADS"] = str(self.workers)
        self.peer = PeerProcess(KEEP_FREED_MEMORY)

    def program(self, name: str) -> Path:
        return self.build / "bin" / name

    def describe(self) -> str:
        peers = [f"PyTorch {self.peer.call('peer_torch.version')}"] if self.has_torch else []
        peers += [f"onnxruntime {self.peer.call('peer_onnxruntime.version')}"] if self.has_onnxruntime else []
        compiler = output_of([self.compiler[0], "--version"]).splitlines()[0]
        return "\n".join(
            [
                f"- Processor: {processor_name()}, {self.workers} threads, {self.simd_level}",
                f"- Measured peak of float32 arithmetic: {self.peak_flops / 1e9:.0f} GFLOP/s",
                f"- Compiler: {compiler}",
                f"- Peers: {', '.join(peers) or 'none'}",
                f"- Timing: {self.rounds} rounds, with {self.seconds} s for one timing of an op",
            ]
        )

    def medians(self, one_round: Callable[[], Figures]) -> Figures:
        rounds = [one_round() for _ in range(self.rounds)]
        return {key: statistics.median(figures[key] for figures in rounds) for key in rounds[0]}

    def answers(self, name: str) -> Path:
        """A file with the inputs and the results of what is timed under `name`."""
        path = self.folder / "answers.safetensors"
        output_of([self.program("bench_answers"), name, path])
        return path

    def require_agreement(
        self, name: str, peer: str, function: str, *arguments: Any, tolerance: float = TOLERANCE
    ) -> None:
        difference = self.peer.call(function, *arguments)
        if not difference <= tolerance:
            raise BenchError(f"{name}: our results and {peer}'s differ by {difference:.1e} of the largest value")

    def workload(self, workload: dict[str, Any]) -> Figures:
        name = workload["name"]
        with_onnxruntime = self.has_onnxruntime and self.peer.call("peer_onnxruntime.can_run", workload)
        answers = self.answers(name) if self.has_torch or with_onnxruntime else None
        if self.has_torch:
            self.require_agreement(name, "PyTorch", "peer_torch.workload_difference", workload, answers)
        if with_onnxruntime:
            self.require_agreement(name, "onnxruntime", "peer_onnxruntime.workload_difference", workload, answers)

        def one_round() -> Figures:
            ours = run_benchmarks(self.program("ops_bench"), name, self.seconds)
            figures = {key: record["seconds"] for key, record in ours.items()}
            if self.has_torch:
                theirs = self.peer.call("peer_torch.time_workload", workload, self.seconds)
                figures |= {f"torch/{key}": seconds for key, seconds in theirs.items()}
            if with_onnxruntime:
                figures["onnxruntime"] = self.peer.call("peer_onnxruntime.time_workload", workload, self.seconds)
            return figures

        return self.medians(one_round)

    def our_seconds(self, name: str, environment: dict[str, str] | None = None) -> float:
        # A step is long, so it takes more time to average over a few.
        return run_benchmarks(self.program("models_bench"), name, 3 * self.seconds, environment)[""]["seconds"]

    def libtorch_record(self, name: str) -> dict[str, Any]:
        return run_benchmarks(self.libtorch_program(), name, 3 * self.seconds, KEEP_FREED_MEMORY)[""]

    def libtorch_program(self) -> Path:
        source = PROGRAMS / "libtorch_bench.cpp"
        compiling, linking = self.peer.call("peer_torch.libtorch_flags")
        command = [*self.compiler, *compiling, str(source), *linking, "-lbenchmark", "-pthread"]
        recipe = repr([command, source.read_text(), self.peer.call("peer_torch.version")])
        program = self.program(f"libtorch_bench-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}")
        if not program.exists():
            print("building the libtorch benchmarks, which takes about a minute", file=sys.stderr)
            output_of([*command, "-o", program])
        return program

    def step(self, model: str) -> Figures:
        answers = self.answers(model)
        if self.has_torch:
            self.require_agreement(model, "PyTorch", "peer_torch.model_difference", model, answers)

        def one_round() -> Figures:
            figures = {"ours": self.our_seconds(f"step/{model}")}
            if self.has_torch and model == "mlp":
                figures["libtorch"] = self.libtorch_record("step/mlp")["seconds"]
            elif self.has_torch:
                figures |= self.peer.call("peer_torch.time_model", model, answers, 3 * self.seconds)
            return figures

        figures = self.medians(one_round)
        theirs = [seconds for key, seconds in figures.items() if key != "ours"]
        return {"ours": figures["ours"]} | ({"peer": min(theirs)} if theirs else {})

    def chain(self) -> Figures:
        def one_round() -> Figures:
            figures = {"ours": self.our_seconds("chain")}
            if self.has_torch:
                record = self.libtorch_record("chain")
                answers = self.answers("chain")
                self.require_agreement(
                    "chain", "libtorch", "peer_torch.chain_difference", answers, record["gradient"]
                )
                figures["peer"] = record["seconds"]
            return figures

        return self.medians(one_round)

    def compile_time(self) -> Figures:
        def seconds_to_compile(source: str, flags: list[str]) -> float:
            return seconds_for([*self.compiler, *flags, "-c", PROGRAMS / source, "-o", self.folder / "loop.o"])

        def one_round() -> Figures:
            includes = [f"-I{folder / 'include'}" for folder in (ROOT, self.build)]
            figures = {"ours": seconds_to_compile("loop_tilegrad.cpp", includes)}
            if self.has_torch:
                figures["peer"] = seconds_to_compile(
                    "loop_libtorch.cpp", self.peer.call("peer_torch.libtorch_flags")[0]
                )
            return figures

        return self.medians(one_round)

    def scaling(self, model: str) -> Figures:
        def seconds_with(workers: int) -> float:
            environment = {
                "OMP_NUM_THREADS": str(workers),
                "BENCHMARK_MIN_WARMUP_TIME": str(SETTLING_SECONDS * (workers - 1)),
            }
            return self.our_seconds(f"step/{model}", environment)

        return self.medians(lambda: {"one": seconds_with(1), "two": seconds_with(2)})

    def captured(self, model: str) -> Figures:
        return self.medians(lambda: {way: self.our_seconds(f"{way}/{model}") for way in ("step", "captured")})
