"""Layers against PyTorch's: names of parameters, defaults, outputs, input gradients and running statistics.

Each layer has a twin of the same name in tests/parity/calls/layers.cpp.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from harness import Array, Case, Context, torch_case
from torch import nn


@dataclass
class Twin:
    layer: nn.Module
    inputs: list[Array]
    call: Callable[..., Any] = nn.Module.__call__


def with_masks(attention: nn.Module, *x: torch.Tensor) -> torch.Tensor:
    padding = x[4] if x[3].dtype == torch.bool else torch.zeros(x[4].shape).masked_fill(x[4], -torch.inf)
    return attention(*x[:3], attn_mask=x[3], key_padding_mask=padding, need_weights=False)[0]


def causally(decoder: nn.Module, x: torch.Tensor, memory: torch.Tensor, padding: torch.Tensor) -> torch.Tensor:
    future = torch.ones(len(x), len(x), dtype=torch.bool).triu(1)
    return decoder(x, memory, tgt_mask=future, tgt_key_padding_mask=padding)


def twins(rng: np.random.Generator) -> dict[str, Twin]:
    def normal(*shape: int) -> Array:
        return rng.standard_normal(shape).astype(np.float32)

    def hiding(*shape: int) -> Array:
        """A mask that never hides the first key, since PyTorch's answer for no keys depends on its kernel."""
        return (rng.random(shape) < 0.3) & (np.arange(shape[-1]) > 0)

    def chain(x: Array, *layers: nn.Module) -> Twin:
        return Twin(nn.Sequential(*layers), [x])

    resampling = [nn.PixelShuffle(2), nn.Upsample(scale_factor=1.5, mode="bilinear"), nn.PixelUnshuffle(3)]
    smooth = [nn.GELU(), nn.SiLU(), nn.Mish(), nn.Softplus(), nn.LogSigmoid(), nn.ELU(), nn.SELU(), nn.GLU()]
    kinked = [nn.LeakyReLU(), nn.PReLU(4), nn.Hardswish(), nn.Hardtanh(), nn.Softmax(1)]
    untracked = nn.BatchNorm1d(3, track_running_stats=False)
    return {
        "linear": chain(normal(2, 3, 5), nn.Linear(5, 3), nn.Linear(3, 2, bias=False)),
        "conv1d": chain(normal(2, 2, 7), nn.Conv1d(2, 4, 3, stride=2, padding=2, dilation=2, groups=2)),
        "conv2d": chain(normal(1, 2, 3, 4), nn.Conv2d(2, 3, (2, 3), padding=(1, 2), padding_mode="reflect")),
        "conv2d same": chain(normal(1, 2, 3, 4), nn.Conv2d(2, 3, (2, 4), padding="same", padding_mode="circular")),
        "conv3d": chain(normal(1, 2, 3, 2, 4), nn.Conv3d(2, 2, 2, bias=False)),
        "conv transpose": chain(normal(1, 4, 2, 3), nn.ConvTranspose2d(4, 2, 3, 2, 1, 1, groups=2)),
        "batch norm": chain(normal(2, 3, 2, 3), nn.BatchNorm2d(3), nn.BatchNorm2d(3, 0.1, 0.3, affine=False)),
        "batch norm 1d": chain(normal(8, 3), nn.BatchNorm1d(3), nn.Tanh(), untracked),
        "layer norm": chain(normal(2, 3, 4), nn.LayerNorm(4), nn.LayerNorm([3, 4], bias=False), nn.RMSNorm(4)),
        "group norm": chain(normal(1, 4, 9), nn.GroupNorm(2, 4), nn.Tanh(), nn.InstanceNorm1d(4)),
        "embedding": chain(rng.integers(0, 6, (2, 4)), nn.Embedding(6, 3, padding_idx=1)),
        "pools": chain(normal(1, 2, 4, 5), nn.MaxPool2d(3, 1, 1), nn.AvgPool2d(3, 2, 1)),
        "ceil pools": chain(normal(2, 2, 7), nn.MaxPool1d(2, ceil_mode=True), nn.LPPool1d(2, 2)),
        "adaptive pools": chain(
            normal(1, 2, 6, 5), nn.AdaptiveMaxPool2d((4, 3)), nn.AdaptiveAvgPool2d(2), nn.Flatten()
        ),
        "resampling": chain(
            normal(1, 4, 2, 2), *resampling, nn.ReplicationPad2d((1, 0, 0, 1)), nn.Unflatten(1, (3, -1))
        ),
        "smooth activations": chain(3 * normal(3, 4), *smooth, nn.Sigmoid(), nn.LogSoftmax(0)),
        "kinked activations": chain(2 * normal(3, 4), *kinked),
        "gates": chain(4 * normal(3, 4), nn.ReLU6(), nn.Hardsigmoid(), nn.ReLU()),
        "self-attention": Twin(
            nn.Sequential(nn.MultiheadAttention(6, 2)), [normal(4, 6)], lambda layers, x: layers[0](x, x, x)[0]
        ),
        "masked attention": Twin(
            nn.MultiheadAttention(6, 3, bias=False),
            [normal(3, 2, 6), normal(4, 2, 6), normal(4, 2, 6), hiding(6, 3, 4), hiding(2, 4)],
            with_masks,
        ),
        "cross-attention": Twin(
            nn.MultiheadAttention(4, 2, kdim=3, vdim=5, batch_first=True),
            [normal(2, 3, 4), normal(2, 4, 3), normal(2, 4, 5), normal(3, 4), hiding(2, 4)],
            with_masks,
        ),
        "encoder": chain(normal(3, 2, 4), nn.TransformerEncoderLayer(4, 2, 3, dropout=0)),
        "decoder": Twin(
            nn.TransformerDecoderLayer(4, 2, 3, dropout=0, norm_first=True, bias=False),
            [normal(3, 2, 4), normal(2, 2, 4), hiding(2, 3)],
            causally,
        ),
    }


def case_of(rng: np.random.Generator, name: str, twin: Twin, training: bool) -> Case:
    # Biases start as zeros and scales as ones, which would hide a mix-up among them.
    for tensor in twin.layer.state_dict().values():
        if tensor.is_floating_point():
            tensor += torch.tensor(rng.uniform(-0.3, 0.3, tuple(tensor.shape)))
    state = {key: tensor.numpy().copy() for key, tensor in twin.layer.state_dict().items()}
    options = {"layer": name, "keys": list(state), "training": training}
    function = partial(twin.call, twin.layer.train(training))
    case = torch_case(rng, "nn.layer", options, twin.inputs, function, rtol=1e-4, atol=1e-4)
    case.inputs = [*case.inputs, *state.values()]
    case.outputs = [*case.outputs, *(buffer.numpy() for _, buffer in sorted(twin.layer.named_buffers()))]
    if not any(gradient is not None for gradient in case.grads):
        case.dy, case.grads = None, ()
    return case


def run(context: Context) -> None:
    torch.manual_seed(context.seed)
    cases = [
        case_of(context.rng, name, twin, training=repeat % 2 == 0)
        for repeat in range(10)
        for name, twin in twins(context.rng).items()
    ]
    context.compare("layers", cases, sample_bytes=100_000)
