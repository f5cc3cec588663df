"""PyTorch's side of the calls of calls.py. It runs in a PeerProcess."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchvision
from calls import Call, Input
from peer_timing import difference, seconds_per_call
from peer_torch import in_layout
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional


def lstm(x: Tensor, *weights: Tensor) -> Tensor:
    state = x.new_zeros(1, x.shape[1], weights[1].shape[1])
    return torch.lstm(x, (state, state), weights, True, 1, 0.0, True, False, False)[0]


def ctc_loss(x: Tensor, targets: Tensor) -> Tensor:
    count, length = targets.shape
    return functional.ctc_loss(
        x.log_softmax(2), targets + 1, torch.full([count], len(x)), torch.full([count], length)
    )


def scatter_reduce(x: Tensor, source: Tensor, index: Tensor, reduction: int) -> Tensor:
    return x.scatter_reduce(0, index[:, None].expand_as(source), source, ["sum", "prod", "mean", "amax"][reduction])


def stft(x: Tensor, n_fft: int, hop: int) -> Tensor:
    return torch.view_as_real(torch.stft(x, n_fft, hop, window=torch.hann_window(n_fft), return_complex=True))


# benchmarks/calls_bench.cpp has the same table.
OPS: dict[str, Callable[..., Tensor]] = {
    "matmul": torch.matmul,
    "linear": functional.linear,
    "attention": lambda q, k, v, causal: functional.scaled_dot_product_attention(q, k, v, is_causal=bool(causal)),
    "conv": lambda x, *rest, **options: getattr(functional, f"conv{x.ndim - 2}d")(x, *rest, **options),
    "conv_transpose": lambda x, *rest, **options: getattr(functional, f"conv_transpose{x.ndim - 2}d")(
        x, *rest, **options
    ),
    "batch_norm": lambda x, weight, bias: functional.batch_norm(x, None, None, weight, bias, training=True),
    "group_norm": lambda x, weight, bias, groups: functional.group_norm(x, groups, weight, bias),
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
    "softmax": lambda x, axis: x.softmax(axis),
    "logsumexp": lambda x, axis: x.logsumexp(axis),
    "cross_entropy": functional.cross_entropy,
    "sum": lambda x, axis: x.sum(axis),
    "max": lambda x, axis: x.max(axis).values,
    "var": lambda x, axis: x.var(axis),
    "cumsum": lambda x, axis: x.cumsum(axis),
    "sort": lambda x, axis: x.sort(dim=axis, stable=True).values,
    "topk": lambda x, axis, k: x.topk(k, axis).values,
    "flip": lambda x, axis: x.flip(axis),
    "concat": lambda *parts, axis: torch.cat(parts, axis),
    "index_select": lambda x, index, axis: x.index_select(axis, index),
    "gather": lambda x, index, axis: x.gather(axis, index),
    "embedding": lambda weight, index: functional.embedding(index, weight),
    "grid_sample": lambda x, grid: functional.grid_sample(x, grid, align_corners=False),
    "roi_align": lambda x, boxes, size, samples: torchvision.ops.roi_align(x, boxes, size, 1 / 16, samples, True),
    "LSTM": lstm,
    "ctc_loss": ctc_loss,
    "scatter_reduce": scatter_reduce,
    "cholesky": torch.linalg.cholesky,
    "stft": stft,
    "multiply": torch.mul,
    "gelu": functional.gelu,
    "tanh": torch.tanh,
}


def laid_out(x: Tensor, given: Input, backward: bool) -> Tensor:
    layout = given.get("layout")
    x = x.mT.contiguous().mT if layout == "transposed" else in_layout(x, layout or "channels-first")
    return x.requires_grad_(backward and x.is_floating_point() and given.get("kind") != "boxes")


def runner(work: Call, answers: dict[str, Tensor]) -> Callable[[], Any]:
    """A function that gives the result and the gradients, for our inputs."""
    inputs = [laid_out(answers[f"input.{i}"], given, work["backward"]) for i, given in enumerate(work["inputs"])]
    op, options, leaves = OPS[work["op"]], work["options"], [x for x in inputs if x.requires_grad]
    dy = torch.empty_like(op(*inputs, **options)).copy_(answers["dy"])

    def run() -> Any:
        y = op(*inputs, **options)
        for x in leaves:
            x.grad = None
        if leaves:
            y.backward(dy)  # Unlike autograd.grad, it gives gradients in memory of their own, as we do.
        return (y, *(x.grad for x in leaves))

    return run


def call_difference(work: Call, answers: Path) -> float:
    ours = load_file(answers)
    theirs = runner(work, ours)()
    if work["op"] == "topk":  # Which of two equal elements comes first is open, and with it their gradients.
        theirs = theirs[:1]
    if (
        work["op"] == "grid_sample"
    ):  # The slope jumps at each pixel, and float32 puts a few points on its other side.
        theirs = theirs[:2]
    return max(difference(ours[f"result.{i}"].numpy(), x.detach().numpy()) for i, x in enumerate(theirs))


def time_call(work: Call, answers: Path, seconds: float) -> float:
    return seconds_per_call(runner(work, {key: x.clone() for key, x in load_file(answers).items()}), seconds)
