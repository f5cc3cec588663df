"""The rows for networks of real size, and for the single calls that they are made of."""

import hashlib
import json
import math
import statistics
from collections.abc import Callable
from pathlib import Path

import calls
from goals import Row, size, timed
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

    def memory_row(work: str, ours: float) -> Row:
        theirs = figures.get("peer memory")
        return Row(work, size(ours), f"PyTorch {size(theirs)}" if theirs else "", theirs and theirs / ours, 1, 2)

    rows = [
        timed(f"{name} step", figures["seconds"], peer, best, (1.1, 1.4), NETWORKS[name]),
        memory_row(f"{name} memory", figures["memory"]),
        timed(f"{name} compiled step", figures["program seconds"], peer, best, (1.1, 1.4)),
        memory_row(f"{name} compiled memory", figures["program memory"]),
        timed(
            f"{name} compiled, against eager",
            figures["program paired"],
            "eager",
            figures["program baseline"],
            (1, None),
        ),
    ]
    if name == "ResNet-50":
        first, theirs = figures["program first"], figures.get("peer first")
        rows.append(
            timed(
                f"first compiled step of {name}",
                first,
                "torch.compile",
                theirs,
                (20, None),
                "its disk cache is warm",
            )
        )
    return rows


def with_means(rows: list[Row]) -> list[Row]:
    """Sorts the networks' rows by their kind, each kind under its mean if all seven have a ratio."""
    result = []
    kinds = {"step": (1.35, 2), "memory": (1.18, 2), "compiled step": (1.45, 2), "compiled memory": (1.67, 2)}
    for kind, goals in kinds.items():
        own = [row for row in rows if row.work in (f"{name} {kind}" for name in NETWORKS)]
        ratios = [row.ratio for row in own if row.ratio is not None]
        if len(ratios) == len(NETWORKS):
            mean = statistics.geometric_mean(ratios)
            result.append(Row(f"{kind} of the seven networks", "", "PyTorch", mean, *goals, "geometric mean"))
        result += own
    result += [row for row in rows if row.work.endswith("against eager")]
    return result + [row for row in rows if row not in result]


def constrained_rows(bench: Bench, name: str) -> list[Row]:
    require_same_bits(bench, name, "constrained")
    figures = best_of(
        bench.rounds, lambda: our_figures(bench, "networks_bench", f"{name}/constrained", bench.seconds)
    )
    arena, usual = figures["arena"], figures["usual arena"]
    return [
        Row(f"{name} arena, under a limit", size(arena), f"no limit {size(usual)}", usual / arena, 2, None),
        timed(f"{name} step, under that limit", figures["paired"], "no limit", figures["baseline"], (0.74, None)),
    ]


def fused_chain_rows(bench: Bench, _: str) -> list[Row]:
    figures = best_of(bench.rounds, lambda: our_figures(bench, "programs_bench", "chain", bench.seconds))
    work, note = "ten elementwise ops, compiled", "on 32 MiB, with their sum and its gradient"
    return [timed(work, figures["paired"], "eager", figures["baseline"], (3, None), note)]


def capture_rows(bench: Bench, _: str) -> list[Row]:
    figures = our_figures(bench, "programs_bench", "capture", bench.seconds)
    work, peer = "capturing a step of 10,000 ops", "ten times 1,000 ops"
    return [timed(work, figures["baseline"], peer, 10 * figures["paired"], (0.67, None))]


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
    return [timed(f"Llama token, {dtype}", figures["seconds"], "PyTorch", figures.get("peer"), (1.3, None), note)]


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
        timed(f"ResNet-50 on one image, {way}", figures[way], "onnxruntime", figures.get("peer"), (1, 1.3))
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


def summary_rows(
    group: str, timings: list[tuple[calls.Call, Figures]], goals: tuple[float, float | None], listed: int
) -> list[Row]:
    """The mean of a group of calls, and the worst ones."""
    ours = statistics.geometric_mean(figures["seconds"] for _, figures in timings)
    note = f"geometric mean of {len(timings)}"
    if "peer" not in timings[0][1]:
        return [timed(group, ours, "", None, goals, note)]
    theirs = statistics.geometric_mean(figures["peer"] for _, figures in timings)
    each = [
        timed(f"worst of the {group}", it["seconds"], "PyTorch", it["peer"], goals, calls.describe(work))
        for work, it in timings
    ]
    each.sort(key=lambda row: row.ratio or 0)
    note += f"; {sum(row.verdict() == 'missed' for row in each)} below the goal"
    return [timed(group, ours, "PyTorch", theirs, goals, note), *each[:listed]]


def product_rows(bench: Bench, _: str) -> list[Row]:
    timings = [(work, call_figures(bench, work, bench.seconds / 3)) for work in calls.products()]
    large = [figures["seconds"] for work, figures in timings if work["inputs"][0]["shape"] == [2048, 2048]]
    share = 2 * 2048**3 / max(large) / bench.peak_flops
    peak = Row(
        "product of 2,048 a side",
        f"{share * bench.peak_flops / 1e9:.0f} GFLOP/s",
        "the peak",
        share,
        0.85,
        0.92,
        "the slowest transposition",
    )
    return [*summary_rows("matrix products", timings, (0.95, None), 1), peak]


def attention_rows(bench: Bench, _: str) -> list[Row]:
    timings = [(work, call_figures(bench, work, bench.seconds / 3)) for work in calls.attentions()]
    rows = summary_rows("attention calls", timings, (1.2, 1.5), 1)
    rows[0].note += f"; {size(timings[-1][1]['memory'])} at 8,192 tokens"
    return rows


def special_rows(bench: Bench, op: str) -> list[Row]:
    goal = 2 if op in ("grid_sample", "LSTM") else 0.8
    timings = [(work, call_figures(bench, work, bench.seconds / 3)) for work in calls.special_ops()[op]]
    return [
        timed(op, it["seconds"], "PyTorch", it.get("peer"), (goal, None), calls.describe(work))
        for work, it in timings
    ]


def sweep_rows(bench: Bench, _: str) -> list[Row]:
    timings = [(work, call_figures(bench, work, bench.seconds / 5, enough=1)) for work in calls.sweep(bench.seed)]
    return summary_rows("random calls", timings, (0.7, None), LISTED_CALLS)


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
