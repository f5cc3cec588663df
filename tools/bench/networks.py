"""The rows for networks of real size, and for the single calls that they are made of."""

import hashlib
import json
import math
from collections.abc import Callable
from pathlib import Path

import calls
from comparisons import Row, Table, mean_row, size, worst
from measure import Bench, Figures
from processes import BenchError, PeerProcess, output_of

NETWORKS = {
    "ResNet-18": "8 images",
    "ResNet-50": "4 images",
    "MobileNetV2": "8 images",
    "ConvNeXt-T": "4 images",
    "ViT-Ti": "8 images",
    "GPT": "4 x 256 tokens",
    "GPT-long": "1 x 2,048 tokens",
}
MEMORY_STEPS = 3
# bfloat16 keeps 8 bits, and each of 30 blocks rounds anew.
BFLOAT16_TOLERANCE = 5e-2
LISTED_CALLS = 5


def answers_of(bench: Bench, program: str, job: str) -> Path:
    path = bench.folder / "job.safetensors"
    path.unlink(missing_ok=True)  # A peer may still have the last one mapped.
    output_of([bench.program(program), job, "save", path])
    return path


def our_figures(bench: Bench, program: str, job: str, seconds: float) -> Figures:
    figures: Figures = json.loads(output_of([bench.program(program), job, "time", str(seconds)]))
    return figures


def best_of(rounds: int, one_round: Callable[[], Figures]) -> Figures:
    """Each side's best. A virtual machine's cores can lose a third of their speed for seconds on end."""
    results = [one_round() for _ in range(rounds)]
    return {key: min(figures[key] for figures in results) for key in results[0]}


def require_same_bits(bench: Bench, name: str, way: str) -> None:
    digests = {
        hashlib.sha256(answers_of(bench, "networks_bench", job).read_bytes()).digest()
        for job in (f"{name}/{way}", name)
    }
    if len(digests) > 1:
        raise BenchError(f"{name}, {way}, does not give the bits of its eager step")


def training_figures(bench: Bench, name: str) -> Figures:
    """Those of the compiled step have names that start with "program"."""
    seconds = 6 * bench.seconds
    require_same_bits(bench, name, "compiled")
    answers = answers_of(bench, "networks_bench", name)
    if bench.has_torch:
        bench.require_agreement(name, "PyTorch", "peer_networks.training_difference", name, answers)

    def one_round() -> Figures:
        program = our_figures(bench, "networks_bench", f"{name}/compiled", seconds)
        return (
            our_figures(bench, "networks_bench", name, seconds)
            | {f"program {key}": value for key, value in program.items()}
            | (bench.peer.call("peer_networks.time_training", name, answers, seconds) if bench.has_torch else {})
        )

    figures = best_of(bench.rounds, one_round)
    if bench.has_torch:
        # A process of its own, whose allocator is free to give memory back.
        figures["peer memory"] = in_fresh_process("peer_networks.training_memory", name, answers, MEMORY_STEPS)
        if name == "ResNet-50":
            figures["peer first"] = in_fresh_process("peer_networks.first_compiled_step", name, answers)
    return figures


def in_fresh_process(function: str, *arguments: object) -> float:
    fresh = PeerProcess({})
    result: float = fresh.call(function, *arguments)
    fresh.close()
    return result


def training_rows(bench: Bench, name: str) -> list[Row]:
    figures = training_figures(bench, name)
    peer, best = "", None
    if bench.has_torch:
        eager = min(seconds for way, seconds in figures.items() if way.startswith("channels"))
        peer, best = min(("PyTorch", eager), ("torch.compile", figures["compiled"]), key=lambda pair: pair[1])

    memory = figures.get("peer memory")
    paired, eager = figures["program paired"], figures["program baseline"]
    rows = [
        Row(Table.STEPS, f"{name} step", figures["seconds"], peer, best, NETWORKS[name]),
        Row(Table.COMPILED, f"{name} compiled step", figures["program seconds"], peer, best),
        Row(Table.MEMORY, f"{name}, eager", figures["memory"], "PyTorch", memory, show=size),
        Row(Table.MEMORY, f"{name}, compiled", figures["program memory"], "PyTorch", memory, show=size),
        Row(Table.PROGRAMS, f"{name} compiled step", paired, "eager tilegrad", eager),
    ]
    if name == "ResNet-50":
        work, note = f"first compiled step of {name}", "torch.compile's disk cache is warm"
        rows.append(
            Row(Table.BUILD, work, figures["program first"], "torch.compile", figures.get("peer first"), note)
        )
    return rows


def mean_rows(rows: list[Row]) -> list[Row]:
    """The networks' means, if all seven were measured."""
    kinds = [(Table.STEPS, ""), (Table.COMPILED, ""), (Table.MEMORY, ", eager"), (Table.MEMORY, ", compiled")]
    means = []
    for table, suffix in kinds:
        own = [row for row in rows if row.table == table and row.work.endswith(suffix)]
        if len(own) == len(NETWORKS):
            means.append(mean_row(f"all seven networks{suffix}", own))
    return means


def constrained_rows(bench: Bench, name: str) -> list[Row]:
    require_same_bits(bench, name, "constrained")
    figures = best_of(
        bench.rounds, lambda: our_figures(bench, "networks_bench", f"{name}/constrained", bench.seconds)
    )
    arena, usual = figures["arena"], figures["usual arena"]
    return [
        Row(Table.PROGRAMS, f"{name} arena, under a limit", arena, "no limit", usual, show=size),
        Row(Table.PROGRAMS, f"{name} step, under that limit", figures["paired"], "no limit", figures["baseline"]),
    ]


def fused_chain_rows(bench: Bench, _: str) -> list[Row]:
    figures = best_of(bench.rounds, lambda: our_figures(bench, "programs_bench", "chain", bench.seconds))
    work, note = "ten elementwise ops, compiled", "on 32 MiB, with their sum and its gradient"
    return [Row(Table.PROGRAMS, work, figures["paired"], "eager tilegrad", figures["baseline"], note)]


def capture_rows(bench: Bench, _: str) -> list[Row]:
    figures = our_figures(bench, "programs_bench", "capture", bench.seconds)
    work, peer = "capturing a step of 10,000 ops", "10 x 1,000 ops"
    return [Row(Table.PROGRAMS, work, figures["baseline"], peer, 10 * figures["paired"])]


def decoding_rows(bench: Bench, dtype: str) -> list[Row]:
    seconds = 4 * bench.seconds
    if bench.has_torch:
        answers = answers_of(bench, "networks_bench", dtype)
        tolerance = {"tolerance": BFLOAT16_TOLERANCE} if dtype == "bfloat16" else {}
        bench.require_agreement(dtype, "PyTorch", "peer_networks.decoding_difference", dtype, answers, **tolerance)

    def one_round() -> Figures:
        figures = our_figures(bench, "networks_bench", dtype, seconds)
        if bench.has_torch:
            figures["peer"] = bench.peer.call("peer_networks.time_decoding", dtype, answers, seconds)
        return figures

    figures = best_of(bench.rounds, one_round)
    rate = 134.5e6 * (2 if dtype == "bfloat16" else 4) / figures["seconds"]
    note = f"{rate / 1e9:.0f} GB/s of weights"
    return [Row(Table.INFERENCE, f"Llama token, {dtype}", figures["seconds"], "PyTorch", figures.get("peer"), note)]


def inference_rows(bench: Bench, _: str) -> list[Row]:
    seconds, has_peer = 4 * bench.seconds, bench.has_torch and bench.has_onnxruntime
    for job in ("inference/compiled", "inference") if has_peer else ():
        answers = answers_of(bench, "networks_bench", job)
        bench.require_agreement(job, "onnxruntime", "peer_networks.inference_difference", answers)

    def one_round() -> Figures:
        jobs = {"eager": "inference", "compiled": "inference/compiled"}
        figures = {way: our_figures(bench, "networks_bench", job, seconds)["seconds"] for way, job in jobs.items()}
        return figures | (
            {"peer": bench.peer.call("peer_networks.time_inference", answers, seconds)} if has_peer else {}
        )

    figures = best_of(bench.rounds, one_round)
    return [
        Row(Table.INFERENCE, f"ResNet-50 on one image, {way}", figures[way], "onnxruntime", figures.get("peer"))
        for way in ("eager", "compiled")
    ]


def call_figures(bench: Bench, work: calls.Call, seconds: float, enough: float = math.inf) -> Figures:
    """A first round that is `enough` times as fast as the peer's is the only one."""
    job = json.dumps(work)
    if bench.has_torch:
        answers = answers_of(bench, "calls_bench", job)
        bench.require_agreement(calls.describe(work), "PyTorch", "peer_calls.call_difference", work, answers)

    def one_round() -> Figures:
        figures = our_figures(bench, "calls_bench", job, seconds)
        return figures | (
            {"peer": bench.peer.call("peer_calls.time_call", work, answers, seconds)} if bench.has_torch else {}
        )

    if enough < math.inf and (first := one_round()).get("peer", math.inf) >= enough * first["seconds"]:
        return first
    return best_of(2 * bench.rounds, one_round)


def call_rows(name: str, timings: list[tuple[calls.Call, Figures]]) -> list[Row]:
    return [
        Row(Table.CALLS, name, figures["seconds"], "PyTorch", figures.get("peer"), calls.describe(work))
        for work, figures in timings
    ]


def summary_rows(group: str, timings: list[tuple[calls.Call, Figures]], listed: int) -> list[Row]:
    """The mean of a group of calls, and the worst ones."""
    each = call_rows(f"worst of the {group}", timings)
    return [mean_row(group, each), *worst(each, listed)]


def product_rows(bench: Bench, _: str) -> list[Row]:
    timings = [(work, call_figures(bench, work, bench.seconds / 3)) for work in calls.products()]
    large = [figures["seconds"] for work, figures in timings if work["inputs"][0]["shape"] == [2048, 2048]]
    flops = 2 * 2048**3
    peak = Row(
        Table.CALLS,
        "product of 2048x2048 matrices",
        max(large),
        "the peak",
        flops / bench.peak_flops,
        "the slowest of the four ways to transpose the inputs",
        lambda seconds: f"{flops / seconds / 1e9:.0f} GFLOP/s",
    )
    return [*summary_rows("matrix products", timings, 1), peak]


def attention_rows(bench: Bench, _: str) -> list[Row]:
    timings = [(work, call_figures(bench, work, bench.seconds / 3)) for work in calls.attentions()]
    rows = summary_rows("attention calls", timings, 1)
    rows[0].note += f"; tilegrad uses {size(timings[-1][1]['memory'])} at 8,192 tokens"
    return rows


def special_rows(bench: Bench, op: str) -> list[Row]:
    timings = [(work, call_figures(bench, work, bench.seconds / 3)) for work in calls.special_ops()[op]]
    return call_rows(op, timings)


def sweep_rows(bench: Bench, _: str) -> list[Row]:
    timings = [(work, call_figures(bench, work, bench.seconds / 5, enough=1)) for work in calls.sweep(bench.seed)]
    return summary_rows("random calls", timings, LISTED_CALLS)


ROWS: dict[str, Callable[[Bench, str], list[Row]]] = {
    **{f"network/{name}": training_rows for name in NETWORKS},
    **{f"constrained/{name}": constrained_rows for name in ("ResNet-50", "GPT-long")},
    "fused": fused_chain_rows,
    "capture": capture_rows,
    **{f"token/{dtype}": decoding_rows for dtype in ("float32", "bfloat16")},
    "inference": inference_rows,
    "products": product_rows,
    "attention": attention_rows,
    **{f"special/{op}": special_rows for op in calls.special_ops()},
    "sweep": sweep_rows,
}
