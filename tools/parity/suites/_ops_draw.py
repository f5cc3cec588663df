"""Random arguments for the suite `ops`, and how a call becomes a case."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from harness import Array, Case, torch_case

T = TypeVar("T")
TOLERANCES = {np.float32: 5e-5, np.float64: 1e-9}


class Call:
    """One of tests/parity/calls/ops.cpp, and the PyTorch function that takes the same arguments.

    Enumerators are given by number. `twice` is off where PyTorch has no second derivative.
    """

    def __init__(self, op: str, function: Callable[..., Any], *args: Any, twice: bool = True) -> None:
        self.op, self.function, self.args, self.twice = op, function, args, twice


class Draw:
    """The random choices of one call. Its floating inputs share a dtype."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.dtype = self.pick([np.float32, np.float64])

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.integer(0, len(choices) - 1)]

    def chance(self, share: float = 0.5) -> bool:
        return bool(self.rng.random() < share)

    def maybe(self, value: T) -> T | None:
        return value if self.chance() else None

    def integer(self, low: int, high: int) -> int:
        """From `low` to `high`, inclusive."""
        return int(self.rng.integers(low, high + 1))

    def shape(self, least_rank: int = 1, most_rank: int = 4, least: int = 1) -> list[int]:
        """Short axes, and often one that is longer than a few vectors."""
        shape = [self.integer(least, 4) for _ in range(self.integer(least_rank, most_rank))]
        if shape and self.chance(0.4):
            shape[self.axis(shape)] = self.integer(5, 70)
        return shape

    def broadcastable(self, shape: list[int]) -> list[int]:
        return [1 if self.chance(0.3) else length for length in shape[self.integer(0, len(shape)) :]]

    def axis(self, shape: Sequence[int]) -> int:
        return self.integer(-len(shape), len(shape) - 1)

    def axes(self, shape: Sequence[int]) -> list[int]:
        return [int(axis) for axis in self.rng.permutation(len(shape))[: self.integer(1, len(shape))]]

    def normal(self, shape: Sequence[int], scale: float = 1) -> Array:
        return np.asarray(scale * self.rng.standard_normal(shape), self.dtype)

    def between(self, low: float, high: float, shape: Sequence[int]) -> Array:
        return np.asarray(self.rng.uniform(low, high, shape), self.dtype)

    def indices(self, count: int, shape: Sequence[int]) -> Array:
        return np.asarray(self.rng.integers(count, size=shape), np.int64)

    def mask(self, shape: Sequence[int]) -> Array:
        return np.asarray(self.rng.random(shape) < 0.6)

    def coarse(self, shape: Sequence[int], integers: bool = True) -> Array:
        """Few distinct values, so that ties and kinks are hit. The dtype may be an integer one."""
        values = self.rng.integers(-8, 9, shape)
        if integers and self.chance(0.3):
            return np.asarray(values).astype(self.pick([np.int8, np.int32, np.int64]))
        return np.asarray(values / 2, self.dtype)

    def case(self, call: Call) -> Case:
        places = [i for i, arg in enumerate(call.args) if isinstance(arg, np.ndarray)]
        inputs = [call.args[i] for i in places]
        options: dict[str, Any] = {"args": [places.index(i) if i in places else x for i, x in enumerate(call.args)]}

        def once(*tensors: torch.Tensor) -> Any:
            return call.function(*(tensors[places.index(i)] if i in places else x for i, x in enumerate(call.args)))

        def twice(*tensors: torch.Tensor) -> torch.Tensor:
            result = once(*tensors)
            y = result if isinstance(result, torch.Tensor) else result[0]
            return torch.autograd.grad(y.sin().sum(), tensors[options["second"]], create_graph=True)[0]

        tolerance = TOLERANCES[self.dtype]
        fields = {"channels_last": self.chance(), "rtol": tolerance, "atol": tolerance}
        case = torch_case(self.rng, f"ops.{call.op}", options, inputs, once, **fields)
        if call.twice and self.dtype == np.float64 and case.dy is not None and self.chance():
            options["second"] = self.pick([i for i, grad in enumerate(case.grads) if grad is not None])
            case = torch_case(self.rng, case.op, options, inputs, twice, **fields)
        return case


Maker = Callable[[Draw], Call]
