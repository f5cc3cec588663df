"""The peers' side of benchmarks/networks_bench.cpp. It runs in a PeerProcess."""

import os
import time
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from peer_language import Llama
from peer_models import NETWORKS
from peer_timing import difference, seconds_per_call
from peer_torch import LAYOUTS, in_layout
from processes import memory_of
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional


def with_our_weights(model: nn.Module, ours: dict[str, Tensor]) -> nn.Module:
    model.load_state_dict({key.removeprefix("state."): x for key, x in ours.items() if key.startswith("state.")})
    return model


def training_step(model: nn.Module, x: Tensor, target: Tensor, way: str) -> Callable[[], Tensor]:
    """A step with fused AdamW, which returns the loss. `way` is a layout, or "compiled", which is channels-last."""
    if x.ndim == 4:
        layout = "channels-last" if way == "compiled" else way
        x = in_layout(x, layout)
        if layout == "channels-last":
            model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def loss_of() -> Tensor:
        return functional.cross_entropy(model(x).flatten(0, -2), target)

    forward = torch.compile(loss_of, dynamic=False) if way == "compiled" else loss_of

    def step() -> Tensor:
        loss = forward()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def training_difference(name: str, answers: Path) -> float:
    ours = load_file(answers)
    model = with_our_weights(NETWORKS[name](), ours)
    logits = model(ours["input"]).detach()
    step = training_step(model, ours["input"], ours["target"], "channels-last")
    losses = torch.stack([step() for _ in ours["losses"]])
    return max(
        difference(ours["logits"].numpy(), logits.numpy()), difference(ours["losses"].numpy(), losses.numpy())
    )


@lru_cache(maxsize=1)
def warm_steps(name: str, answers: Path) -> dict[str, Callable[[], Tensor]]:
    """Kept from round to round, since compiling takes minutes."""
    torch.compiler.reset()
    ours = load_file(answers)
    ways = [*(LAYOUTS if ours["input"].ndim == 4 else LAYOUTS[:1]), "compiled"]
    steps = {
        way: training_step(with_our_weights(NETWORKS[name](), ours), ours["input"], ours["target"], way)
        for way in ways
    }
    for step in steps.values():
        step()
    return steps


def time_training(name: str, answers: Path, seconds: float) -> dict[str, float]:
    return {way: seconds_per_call(step, seconds) for way, step in warm_steps(name, answers).items()}


def first_compiled_step(name: str, answers: Path) -> float:
    """In a process that has compiled nothing yet."""
    ours = load_file(answers)
    step = training_step(NETWORKS[name](), ours["input"], ours["target"], "compiled")
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def training_memory(name: str, answers: Path, steps: int) -> int:
    """How far this process grows over what it holds with its libraries loaded."""
    ours = load_file(answers)
    x, target = ours["input"].clone(), ours["target"].clone()
    del ours
    # An optimizer's first use imports much of PyTorch.
    training_step(nn.Linear(2, 2), torch.zeros(1, 2), torch.zeros(1, dtype=torch.int64), "channels-first")()
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak again.
    idle = memory_of(os.getpid(), "VmRSS")
    step = training_step(NETWORKS[name](), x, target, "channels-last")
    for _ in range(steps):
        step()
    return memory_of(os.getpid(), "VmHWM") - idle


@lru_cache(maxsize=1)
def decoder(dtype: str, answers: Path) -> Callable[[], Tensor]:
    """Gives the logits that follow the last token. The others are in the cache."""
    ours = load_file(answers)
    model, tokens = with_our_weights(Llama().to(getattr(torch, dtype)), ours), ours["input"]
    cache = model.new_cache(tokens.shape[1])  # type: ignore[operator]
    run = torch.inference_mode()(model)
    run(tokens[:, :-1], cache, 0)
    return partial(run, tokens[:, -1:], cache, tokens.shape[1] - 1)


def decoding_difference(dtype: str, answers: Path) -> float:
    return difference(load_file(answers)["logits"].float().numpy(), decoder(dtype, answers)().float().numpy())


def time_decoding(dtype: str, answers: Path, seconds: float) -> float:
    return seconds_per_call(decoder(dtype, answers), seconds)


@lru_cache(maxsize=1)
def classifier(answers: Path) -> Callable[[], Any]:
    """onnxruntime on PyTorch's export, with all its graph optimizations."""
    ours = load_file(answers)
    file = answers.with_suffix(".onnx")
    torch.onnx.export(with_our_weights(NETWORKS["ResNet-50"](), ours).eval(), (ours["input"],), file, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    return partial(session.run, None, {session.get_inputs()[0].name: ours["input"].numpy().copy()})


def inference_difference(answers: Path) -> float:
    return difference(load_file(answers)["logits"].numpy(), classifier(answers)()[0])


def time_inference(answers: Path, seconds: float) -> float:
    return seconds_per_call(classifier(answers), seconds)
