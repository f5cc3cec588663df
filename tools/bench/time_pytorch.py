"""Times eager PyTorch on the jobs that `gpu_check --time` has timed, and prints the ratios.

usage: gpu_check --time | python3 time_pytorch.pyz

It needs torch and timm. PyTorch has cuDNN's autotuner, fused optimizers and the better of both layouts.
"""

import json
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from peer_models import NETWORKS, SMALL_MODELS
from torch import Tensor
from torch.nn import functional

LAYOUTS = ["channels-first", "channels-last"]
# The shapes of an input and its target, and the number of classes or else 0.
BATCHES: dict[str, tuple[list[int], list[int], int]] = {
    "superres": ([16, 3, 32, 32], [16, 3, 64, 64], 0),
    "cnn": ([64, 1, 28, 28], [64], 10),
    "unet": ([8, 1, 64, 64], [8, 64, 64], 11),
    "mlp": ([32, 16], [32, 1], 0),
    "ResNet-18": ([8, 3, 224, 224], [8], 1000),
    "ResNet-50": ([4, 3, 224, 224], [4], 1000),
    "MobileNetV2": ([8, 3, 224, 224], [8], 1000),
    "ConvNeXt-T": ([4, 3, 224, 224], [4], 1000),
    "ViT-Ti": ([8, 3, 224, 224], [8], 1000),
    "GPT": ([4, 256], [1024], 8192),
    "GPT-long": ([1, 2048], [2048], 8192),
}


def seconds_per_call(run: Callable[[], object], round_seconds: float) -> float:
    """The median of five rounds, each of which ends in a wait."""

    def mean_of(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            run()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    mean_of(5)
    calls = int(round_seconds / mean_of(2)) + 1
    return statistics.median(mean_of(calls) for _ in range(5))


def in_layout(x: Tensor, layout: str) -> Tensor:
    return x if layout == "channels-first" or x.ndim < 3 else x.movedim(1, -1).contiguous().movedim(-1, 1)


def time_op(row: dict[str, Any]) -> float:
    op = partial(getattr(functional, row["op"]), **row["args"])
    x = in_layout(torch.rand(row["shape"]), row["way"]).requires_grad_()
    dy = in_layout(torch.rand(op(x).shape), row["way"])
    return seconds_per_call(lambda: torch.autograd.grad(op(x), x, dy), 0.004)


def time_training(kind: str, name: str, layout: str) -> float:
    batches = 8 if kind == "eightfold" else 1
    (samples, *features), (targets, *pixels), classes = BATCHES[name]
    shape, target_shape = [batches * samples, *features], [batches * targets, *pixels]
    x = torch.randint(classes, shape) if name.startswith("GPT") else in_layout(torch.rand(shape), layout)
    target = torch.randint(classes, target_shape) if classes else in_layout(torch.rand(target_shape), layout)
    model = (SMALL_MODELS | NETWORKS)[name]()
    if layout == "channels-last":
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = (torch.optim.Adam if kind == "small" else torch.optim.AdamW)(
        model.parameters(), lr=1e-5, fused=True
    )

    def step() -> None:
        output = model(x) if kind == "small" else model(x).flatten(0, -2)
        (functional.cross_entropy(output, target) if classes else functional.mse_loss(output, target)).backward()
        optimizer.step()
        optimizer.zero_grad()

    return seconds_per_call(step, 0.02)


@cache
def time_model(kind: str, name: str, tf32: bool) -> float:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
    return min(time_training(kind, name, layout) for layout in LAYOUTS[: 2 if len(BATCHES[name][0]) == 4 else 1])


def main() -> None:
    rows = [json.loads(line) for line in sys.stdin if line.startswith("{")]  # All of them, so that the GPU is idle.
    torch.set_default_device("cuda")
    torch.backends.cudnn.benchmark = True
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}; tilegrad on {rows[0]['device']}")
    ratios = defaultdict(list)
    for row in rows:
        theirs = time_op(row) if row["kind"] == "op" else time_model(row["kind"], row["name"], row["tf32"])
        group = f"{row['kind']}, {row['way']}{', TF32' if row['tf32'] else ''}"
        ratios[group].append(theirs / row["seconds"])
        times = f"{1e3 * row['seconds']:8.3f} ms against {1e3 * theirs:8.3f}"
        print(f"{group:26} {row['name']:21} {times} {ratios[group][-1]:6.2f}x", flush=True)
    for group, own in ratios.items():
        print(f"{group:26} geometric mean {statistics.geometric_mean(own):5.2f}x, least {min(own):5.2f}x")


if __name__ == "__main__":
    main()
