"""Depth to space and back, against PyTorch, ONNX's reference, onnxruntime and Paddle."""

from collections.abc import Callable
from functools import partial

import numpy as np
from harness import Array, Case, Context, torch_case

from ._pooling import Generator, answered, in_data_format, onnx_outputs, paddle_case, pick, random_values

SAMPLE_BYTES = 30_000


def random_input(rng: Generator, to_space: bool, dtypes: list[str]) -> tuple[Array, int]:
    """An input with two spatial axes, which is all that the peers take, and its block size."""
    block = pick(rng, [1, 2, 2, 2, 3, 3, 4, 5])
    batch, channels, height, width = rng.integers(1, [3, 4, 4, 5]).tolist()
    if rng.random() < 0.15:
        width += int(rng.integers(4, 20))
    elif rng.random() < 0.15:
        channels += int(rng.integers(4, 20))
    deep, wide = [batch, channels * block**2, height, width], [batch, channels, height * block, width * block]
    return random_values(rng, deep if to_space else wide, pick(rng, dtypes)), block


def torch_call(rng: Generator) -> Case:
    import torch.nn.functional as functional

    op = pick(rng, ["pixel_shuffle", "pixel_unshuffle"])
    x, block = random_input(
        rng, op == "pixel_shuffle", ["float32", "float32", "float64", "float16", "uint8", "int64"]
    )
    return torch_case(rng, op, {"block": block}, [x], lambda t: getattr(functional, op)(t, block))


def onnx_call(peer: str, rng: Generator) -> Case | None:
    to_space = rng.random() < 0.6
    x, block = random_input(rng, to_space, ["float32", "float32", "float64", "uint8"])
    order = pick(rng, ["DCR", "CRD"]) if to_space else "DCR"
    attributes = {"blocksize": block, "mode": order} if to_space else {"blocksize": block}
    outputs = onnx_outputs(peer, "DepthToSpace" if to_space else "SpaceToDepth", [x], attributes)
    op = "depth_to_space" if to_space else "space_to_depth"
    return Case(op, {"block": block, "order": order}, [x], outputs) if outputs else None


def paddle_call(rng: Generator) -> Case:
    import paddle.nn.functional as functional

    op = pick(rng, ["pixel_shuffle", "pixel_unshuffle"])
    x, block = random_input(rng, op == "pixel_shuffle", ["float32", "float64"])
    function = in_data_format(rng, 2, lambda t, data_format: getattr(functional, op)(t, block, data_format))
    return paddle_case(rng, op, {"block": block}, [x], function)


def exact(rng: np.random.Generator, case: Case) -> Case:
    case.rtol = case.atol = 0
    case.channels_last = rng.random() < 0.5
    return case


def run(context: Context) -> None:
    peers: dict[str, Callable[..., Case | None]] = {
        "torch": torch_call,
        "onnx_reference": partial(onnx_call, "reference"),
        "onnxruntime": partial(onnx_call, "onnxruntime"),
        "paddle": paddle_call,
    }
    for peer, draw in peers.items():
        cases = (exact(context.rng, case) for case in answered(context, draw))
        context.compare(f"depth_space_{peer}", cases, sample_bytes=SAMPLE_BYTES)
