"""Optimizers, schedules and clipping against PyTorch, in random combinations."""

from typing import Any

import numpy as np
import torch
from harness import Case, Context
from torch.optim import lr_scheduler

Options = dict[str, Any]
STEPS = 12


def some_of(rng: np.random.Generator, **options: Any) -> Options:
    """About half of the options; the rest keep each library's default."""
    return {name: value for name, value in options.items() if rng.random() < 0.5}


def random_optimizer(rng: np.random.Generator) -> Options:
    name = str(rng.choice(["SGD", "Adam", "AdamW", "RMSprop"]))
    shared = some_of(rng, lr=rng.uniform(0.01, 0.2), weight_decay=rng.uniform(0, 0.3))
    momentum, eps = rng.uniform(0.1, 0.95), 10 ** rng.uniform(-8, -1)
    if name == "SGD":
        own = some_of(rng, momentum=momentum, dampening=rng.uniform(0, 0.5))
        if set(own) == {"momentum"}:
            own["nesterov"] = rng.random() < 0.7
    elif name == "RMSprop":
        own = some_of(rng, alpha=rng.uniform(0.7, 0.99), eps=eps, momentum=momentum, centered=True)
    else:
        own = some_of(rng, betas=[momentum, rng.uniform(0.5, 0.999)], eps=eps, amsgrad=True)
    return {"name": name, **shared, **own}


def random_schedule(rng: np.random.Generator, has_momentum: bool) -> Options:
    gamma = rng.uniform(0.1, 0.9)
    plain: list[Options] = [
        {"name": "StepLR", "step_size": int(rng.integers(1, 6)), "gamma": gamma},
        {"name": "MultiStepLR", "milestones": rng.integers(1, STEPS, 3).tolist(), "gamma": gamma},
        {"name": "CosineAnnealingLR", "T_max": int(rng.integers(4, 20)), "eta_min": rng.choice([0, 1e-4])},
        {"name": "ConstantLR", "factor": 1.0},
    ]
    chosen = plain[rng.integers(len(plain))]
    kind = rng.random()
    if kind < 0.25:
        return {"name": "LinearLR", "total_iters": int(rng.integers(1, 6)), "start_factor": gamma, "then": chosen}
    if kind < 0.5:
        shape = some_of(rng, pct_start=rng.uniform(0.1, 0.9), div_factor=rng.uniform(2, 50))
        total = int(rng.integers(STEPS, 30))
        return {"name": "OneCycleLR", "total_steps": total, "cycle_momentum": has_momentum, **shape}
    return chosen


def torch_schedule(optimizer: torch.optim.Optimizer, options: Options) -> Any:
    arguments = {key: value for key, value in options.items() if key not in ("name", "then")}
    if options["name"] == "OneCycleLR":
        arguments["max_lr"] = optimizer.defaults["lr"]
    schedule = getattr(lr_scheduler, options["name"])(optimizer, **arguments)
    if "then" not in options:
        return schedule
    following = torch_schedule(optimizer, options["then"])
    return lr_scheduler.SequentialLR(optimizer, [schedule, following], [options["total_iters"]])


def random_case(rng: np.random.Generator) -> Case:
    dtype = np.float32 if rng.random() < 0.5 else np.float64
    shapes = [(int(rng.integers(1, 20)),), (1, 2, int(rng.integers(1, 3)))]
    starts = [rng.standard_normal(shape).astype(dtype) for shape in shapes]
    gradients = [rng.standard_normal((STEPS, *shape)).astype(dtype) for shape in shapes]
    chosen = random_optimizer(rng)
    options: Options = {
        "optimizer": chosen,
        "schedule": random_schedule(rng, "Adam" in chosen["name"] or "momentum" in chosen),
        "second_joins_at": int(rng.integers(0, 4)),
    }
    by_norm: Options = {"max_norm": rng.uniform(0.5, 4), "norm_type": rng.choice([1, 2])}
    options |= [{}, by_norm, {"clip_value": 1.5}][rng.integers(3)]

    parameters = [torch.tensor(start, requires_grad=True) for start in starts]
    arguments = {key: value for key, value in chosen.items() if key != "name"}
    optimizer = getattr(torch.optim, chosen["name"])(parameters, **arguments)
    options["lr_unit"] = optimizer.defaults["lr"]  # So that the tolerance is a share of the rate.
    schedule = torch_schedule(optimizer, options["schedule"])
    rates = []
    for step in range(STEPS):
        for i in range(2 if step >= options["second_joins_at"] else 1):
            parameters[i].grad = torch.tensor(gradients[i][step])
        if "max_norm" in options:
            torch.nn.utils.clip_grad_norm_(parameters, options["max_norm"], options["norm_type"])
        if "clip_value" in options:
            torch.nn.utils.clip_grad_value_(parameters, options["clip_value"])
        rates.append(optimizer.param_groups[0]["lr"] / options["lr_unit"])
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()

    outputs = [*(parameter.detach().numpy() for parameter in parameters), np.array(rates)]
    tolerance = 2e-5 if dtype == np.float32 else 1e-10
    return Case("optim.steps", options, [*starts, *gradients], outputs, rtol=tolerance, atol=tolerance)


def run(context: Context) -> None:
    context.compare("optimizers", (random_case(context.rng) for _ in range(context.count)), sample_bytes=80_000)
