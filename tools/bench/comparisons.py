"""A row of the report, and the rows for resize and pooling and for the small models."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from measure import Bench, Figures

LAYOUTS = ["channels-first", "channels-last"]
IMAGE_MODELS = ["superres", "cnn", "unet"]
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


class Table(Enum):
    """The report's tables, in order. The values name them in the page's markers and in the chart."""

    STEPS = "Training steps"
    MEMORY = "Memory"
    COMPILED = "Compiled steps"
    PROGRAMS = "Gains and costs of compile"
    INFERENCE = "Inference"
    CALLS = "Single ops"
    WORKLOADS = "Resize, pooling and depth/space"
    SMALL = "Small models"
    BUILD = "Time to compile"


def duration(seconds: float) -> str:
    unit, scale = next((pair for pair in [("s", 1), ("ms", 1e-3)] if seconds >= 0.9995 * pair[1]), ("µs", 1e-6))
    return f"{seconds / scale:.3g} {unit}"


def size(count: float) -> str:
    return f"{count / 2**20:.0f} MiB"


@dataclass
class Row:
    """One comparison, in seconds or bytes, so that less is better."""

    table: Table
    work: str
    ours: float
    peer: str
    theirs: float | None  # None if the peer is not installed.
    note: str = ""
    show: Callable[[float], str] = duration

    @property
    def ratio(self) -> float | None:
        return None if self.theirs is None else self.theirs / self.ours


def worst(rows: list[Row], count: int = 1) -> list[Row]:
    """The rows with the lowest ratios."""
    return sorted((row for row in rows if row.ratio), key=lambda row: row.ratio or 0)[:count]


def mean_row(work: str, rows: list[Row]) -> Row:
    """The geometric mean of rows that are all measured against PyTorch."""
    ours = statistics.geometric_mean(row.ours for row in rows)
    known = [row.theirs for row in rows if row.theirs is not None]
    theirs = statistics.geometric_mean(known) if len(known) == len(rows) else None
    return Row(rows[0].table, work, ours, "PyTorch", theirs, f"geometric mean of {len(rows)}", rows[0].show)


def workload_rows(group: str, workloads: dict[str, Figures]) -> list[Row]:
    """The mean in each layout, and the worst cases against any peer."""

    def each(work: str, layout: str, part: str, peer: str = "PyTorch") -> list[Row]:
        theirs = f"torch/{layout}/{part}" if peer == "PyTorch" else peer
        return [
            Row(Table.WORKLOADS, work, figures[f"{layout}/{part}"], peer, figures.get(theirs), f"{name}, {layout}")
            for name, figures in workloads.items()
        ]

    shapes = "usual shapes" if group == "ops" else "awkward shapes"
    copy = statistics.geometric_mean(figures["copy/both"] for figures in workloads.values())
    means, both, forward = [], [], []
    for layout in LAYOUTS:
        rows = each(f"{shapes}, worst forward + backward", layout, "both")
        mean = mean_row(f"{shapes}, {layout}", rows)
        mean.note += f"; {mean.ours / copy:.1f}x the time of a copy"
        means.append(mean)
        both += rows
        for peer in ("PyTorch", "onnxruntime"):
            forward += each(f"{shapes}, worst forward", layout, "forward", peer)
    return means + worst(both) + worst(forward)


def step_flops(model: str) -> float:
    """Those of the direct method: three products per layer, but no input gradient for the first."""
    batch, layers = LAYERS[model]
    return 2 * batch * (3 * sum(map(math.prod, layers)) - math.prod(layers[0]))


def step_rows(bench: Bench, name: str) -> list[Row]:
    figures = bench.step(name)
    model, _, batch = name.partition("-")
    peer = "libtorch" if model == "mlp" else "PyTorch"
    row = Row(Table.SMALL, f"{model} step", figures["ours"], peer, figures.get("peer"))
    if batch:
        row.work += f", {OTHER_BATCHES[batch]}"
    else:
        rate = step_flops(model) / row.ours
        row.note = f"{rate / 1e9:.0f} GFLOP/s, {rate / bench.peak_flops:.0%} of the peak"
    return [row]


def chain_rows(bench: Bench, _: str) -> list[Row]:
    figures = bench.chain()
    return [Row(Table.SMALL, "chain of 1,000 tiny ops", figures["ours"], "libtorch", figures.get("peer"))]


def build_rows(bench: Bench, _: str) -> list[Row]:
    figures = bench.compile_time()
    return [Row(Table.BUILD, "compiling a training loop", figures["ours"], "libtorch", figures.get("peer"))]


def scaling_rows(bench: Bench, model: str) -> list[Row]:
    figures = bench.scaling(model)
    return [Row(Table.SMALL, f"{model} step, two workers", figures["two"], "one worker", figures["one"])]


def captured_rows(bench: Bench, model: str) -> list[Row]:
    figures = bench.captured(model)
    return [Row(Table.SMALL, f"{model} step, captured", figures["captured"], "eager tilegrad", figures["step"])]


ROWS: dict[str, Callable[[Bench, str], list[Row]]] = {
    **{f"step/{model}": step_rows for model in [*IMAGE_MODELS, "mlp"]},
    **{f"step/{model}-{batch}": step_rows for batch in OTHER_BATCHES for model in IMAGE_MODELS},
    "chain": chain_rows,
    "compile": build_rows,
    **{f"workers/{model}": scaling_rows for model in IMAGE_MODELS},
    **{f"captured/{model}": captured_rows for model in [*IMAGE_MODELS, "mlp"]},
}
