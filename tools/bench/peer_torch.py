"""PyTorch's side of the benchmark. It runs in a PeerProcess."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from peer_models import SMALL_MODELS
from peer_timing import difference, seconds_per_call
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

LAYOUTS = ["channels-first", "channels-last"]


def version() -> str:
    return str(torch.__version__)


def libtorch_flags() -> tuple[list[str], list[str]]:
    """What compiling against the wheel's libtorch takes, and what linking does."""
    root = Path(torch.__file__).parent
    headers = [f"-isystem{root}/include", f"-isystem{root}/include/torch/csrc/api/include"]
    abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"
    return [*headers, abi], [f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-ltorch_cpu", "-lc10"]


def in_layout(x: Tensor, layout: str) -> Tensor:
    if layout == "channels-first" or x.ndim < 3:
        return x.contiguous()
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def op_of(workload: dict[str, Any]) -> Callable[[Tensor], Tensor]:
    return partial(getattr(functional, workload["op"]), **workload["args"])


def both_ways(op: Callable[[Tensor], Tensor], x: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    y = op(x)
    return y, torch.autograd.grad(y, x, dy)[0]


def time_workload(workload: dict[str, Any], seconds: float) -> dict[str, float]:
    op, times = op_of(workload), {}
    for layout in LAYOUTS:
        x = in_layout(torch.rand(workload["shape"]), layout)
        dy = in_layout(torch.rand(op(x).shape), layout)
        times[f"{layout}/forward"] = seconds_per_call(partial(op, x), seconds)
        times[f"{layout}/both"] = seconds_per_call(partial(both_ways, op, x.requires_grad_(), dy), seconds)
    return times


def workload_difference(workload: dict[str, Any], answers: Path) -> float:
    ours = load_file(answers)
    y, dx = both_ways(op_of(workload), ours["x"].requires_grad_(), ours["dy"])
    theirs = {"y": y.detach().numpy(), "dx": dx.numpy()}
    return max(difference(ours[f"{layout}.{key}"].numpy(), theirs[key]) for layout in LAYOUTS for key in theirs)


def training_step(name: str, answers: Path, layout: str) -> Callable[[], Tensor]:
    """A step with fused Adam, from our weights and on our batch. It returns the loss."""
    ours = load_file(answers)
    model = SMALL_MODELS[name.split("-")[0]]()
    model.load_state_dict({key.removeprefix("state."): x for key, x in ours.items() if key.startswith("state.")})
    if layout == "channels-last":
        model.to(memory_format=torch.channels_last)
    x, target = in_layout(ours["input"], layout), ours["target"]
    loss_of: Callable[[Tensor, Tensor], Tensor] = functional.cross_entropy
    if target.is_floating_point():
        loss_of, target = functional.mse_loss, in_layout(target, layout)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def step() -> Tensor:
        loss = loss_of(model(x), target)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def time_model(name: str, answers: Path, seconds: float) -> dict[str, float]:
    return {layout: seconds_per_call(training_step(name, answers, layout), seconds) for layout in LAYOUTS}


def model_difference(name: str, answers: Path) -> float:
    losses, step = load_file(answers)["losses"], training_step(name, answers, "channels-last")
    return difference(losses.numpy(), torch.stack([step() for _ in losses]).numpy())


def chain_difference(answers: Path, gradient: float) -> float:
    ours = load_file(answers)["gradient"]
    return difference(ours.numpy(), torch.full_like(ours, gradient).numpy())
