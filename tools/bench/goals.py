"""Turns measurements into the rows of the report, each with the goal that it is held to."""

import math
import statistics
from dataclasses import dataclass

from measure import Figures

LAYOUTS = ["channels-first", "channels-last"]
WORKLOAD_GOALS = {"channels-first": (8, 15), "channels-last": (3, 6)}
OTHER_BATCHES = {"single": "one image", "tenfold": "10x the batch"}
# Each model's batch, then the positions, inputs and outputs of each convolution or linear layer.
LAYERS = {
    "superres": (16, [(1024, 9 * 3, 32), (256, 9 * 32, 32), (1024, 9 * 32, 32), (1024, 9 * 32, 12)]),
    "cnn": (64, [(784, 9, 32), (196, 9 * 32, 64), (1, 3136, 128), (1, 128, 10)]),
    "unet": (
        8,
        [
            (4096, 9, 16),
            (1024, 9 * 16, 32),
            (256, 9 * 32, 64),
            (1024, 9 * 96, 32),
            (4096, 9 * 48, 16),
            (4096, 16, 11),
        ],
    ),
    "mlp": (32, [(1, 16, 64), (1, 64, 64), (1, 64, 1)]),
}


@dataclass
class Row:
    work: str
    ours: str
    peer: str
    ratio: float | None  # How many times better we are. None without the peer.
    must: float
    aim: float | None
    note: str = ""

    def verdict(self) -> str:
        if self.ratio is None:
            return ""
        if self.ratio < self.must:
            return "missed"
        return "aim met" if self.aim is not None and self.ratio >= self.aim else "met"


def duration(seconds: float) -> str:
    unit, scale = next((pair for pair in [("s", 1), ("ms", 1e-3)] if seconds >= 0.9995 * pair[1]), ("µs", 1e-6))
    return f"{seconds / scale:.3g} {unit}"


def size(count: float) -> str:
    return f"{count / 2**20:.0f} MiB"


def timed(
    work: str, ours: float, peer: str, theirs: float | None, goals: tuple[float, float | None], note: str = ""
) -> Row:
    if theirs is None:
        return Row(work, duration(ours), "", None, *goals, note)
    return Row(work, duration(ours), f"{peer} {duration(theirs)}", theirs / ours, *goals, note)


def worst_row(work: str, workloads: dict[str, Figures], peer: str, keys: dict[str, str]) -> list[Row]:
    """The workload in which we do worst against the peer. `keys` pairs our figures with the peer's."""
    rows = [
        timed(work, figures[ours], peer, figures[theirs], (1, None), f"{name}, {ours.split('/')[0]}")
        for name, figures in workloads.items()
        for ours, theirs in keys.items()
        if theirs in figures
    ]
    return sorted(rows, key=lambda row: row.ratio or 0)[:1]


def workload_rows(group: str, workloads: dict[str, Figures]) -> list[Row]:
    def mean(key: str) -> float:
        return statistics.geometric_mean(figures[key] for figures in workloads.values())

    rows = []
    for layout in LAYOUTS:
        ours, theirs = f"{layout}/both", f"torch/{layout}/both"
        their_mean = mean(theirs) if all(theirs in figures for figures in workloads.values()) else None
        note = f"geometric mean of {len(workloads)}; {mean(ours) / mean('copy/both'):.1f}x the time of a copy"
        rows.append(timed(f"{group}, {layout}", mean(ours), "PyTorch", their_mean, WORKLOAD_GOALS[layout], note))
    both = {f"{layout}/both": f"torch/{layout}/both" for layout in LAYOUTS}
    forward = {f"{layout}/forward": "onnxruntime" for layout in LAYOUTS}
    return [
        *rows,
        *worst_row(f"worst of the {group}", workloads, "PyTorch", both),
        *worst_row(f"worst forward of the {group}", workloads, "onnxruntime", forward),
    ]


def step_flops(model: str) -> float:
    """Those of the direct method: three products per layer, but no input gradient for the first."""
    batch, layers = LAYERS[model]
    return 2 * batch * (3 * sum(map(math.prod, layers)) - math.prod(layers[0]))


def step_row(model: str, figures: Figures, peak_flops: float) -> Row:
    peer, goals = ("libtorch", (10, 20)) if model == "mlp" else ("PyTorch", (1.6, 2.5))
    model, _, batch = model.partition("-")
    if batch:
        return timed(f"{model} step, {OTHER_BATCHES[batch]}", figures["ours"], peer, figures.get("peer"), goals)
    rate = step_flops(model) / figures["ours"]
    note = f"{rate / 1e9:.0f} GFLOP/s, {rate / peak_flops:.0%} of the peak"
    return timed(f"{model} step", figures["ours"], peer, figures.get("peer"), goals, note)


def chain_row(figures: Figures) -> Row:
    return timed("chain of 1,000 tiny ops", figures["ours"], "libtorch", figures.get("peer"), (25, 50))


def compile_row(figures: Figures) -> Row:
    return timed("compiling a training loop", figures["ours"], "libtorch", figures.get("peer"), (8, 15))


def scaling_row(model: str, figures: Figures) -> Row:
    return timed(f"{model} on two workers", figures["two"], "one worker", figures["one"], (1.7, 1.9))


def captured_row(model: str, figures: Figures) -> Row:
    return timed(f"{model} step, captured", figures["captured"], "eager", figures["step"], (1, None))
