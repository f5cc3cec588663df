"""Linear algebra, Fourier transforms and distributions against PyTorch, with first and second derivatives."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from harness import Array, Context
from torch import Tensor, linalg

from suites._ops_draw import Call, Draw, Maker
from suites.ops import cases

NORMS = ["backward", "ortho", "forward"]
PAD_MODES = ["constant", "reflect", "replicate", "circular"]


def in_a_row(parts: Iterable[Tensor]) -> Tensor:
    return torch.cat([part.flatten() for part in parts])


def in_float64(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """So that the peer's own rounding, which a matrix can magnify, does not count."""

    def call(*args: Any) -> Tensor:
        return function(*(x.double() if isinstance(x, Tensor) and x.is_floating_point() else x for x in args)).to(
            args[0].dtype
        )

    return call


def dominant(draw: Draw, batch: list[int], side: int) -> Array:
    return np.asarray(draw.normal([*batch, side, side], 0.3 / side**0.5) + 1.5 * np.eye(side), draw.dtype)


def solver(op: str, draw: Draw) -> Call:
    batch, side = [draw.integer(1, 2) for _ in range(draw.integer(0, 2))], draw.pick([1, 2, 3, 5, 33, 100])
    a, b = dominant(draw, batch, side), draw.normal([*draw.broadcastable(batch), side, draw.pick([1, 4, 40])])
    shuffled = a[..., draw.rng.permutation(side), :]
    if op == "cholesky":
        return Call(
            op, in_float64(lambda a, upper: linalg.cholesky(a, upper=upper)), a + a.swapaxes(-1, -2), draw.chance()
        )
    if op == "solve":
        return Call(
            op, in_float64(linalg.solve), shuffled, draw.pick([b, draw.normal([side]), draw.normal([*batch, side])])
        )
    if op == "inv":
        return Call(op, in_float64(linalg.inv), shuffled)
    if op == "slogdet_parts":
        return Call(op, in_float64(lambda a: linalg.slogdet(a)[0] * (linalg.slogdet(a)[1] + 20)), shuffled)

    def solve(a: Tensor, b: Tensor, upper: bool, left: bool, unit: bool) -> Tensor:
        return linalg.solve_triangular(a, b, upper=upper, left=left, unitriangular=unit)

    left = draw.chance()
    return Call(op, in_float64(solve), a, b if left else b.swapaxes(-1, -2), draw.chance(), left, draw.chance())


def decomposition(op: str, draw: Draw) -> Call:
    a = draw.normal(
        [*[draw.integer(1, 2) for _ in range(draw.integer(0, 2))], draw.integer(1, 6), draw.integer(1, 6)]
    )

    # Squares do not depend on the signs of the vectors, which are open.
    def eigh(a: Tensor) -> Tensor:
        values, vectors = linalg.eigh((a + a.mT) / 2)
        return in_a_row([values, vectors.square()])

    def svd(a: Tensor) -> Tensor:
        u, s, vh = linalg.svd(a, full_matrices=False)
        return in_a_row([s, u.square(), vh.square(), u @ vh])

    if op == "eigh_parts":
        square = a[..., : min(a.shape[-2:]), : min(a.shape[-2:])]
        return Call(op, in_float64(eigh), square + square.swapaxes(-1, -2))
    return Call(op, in_float64(svd if op == "svd_parts" else lambda a: in_a_row(linalg.qr(a))), a)


def on_pairs(function: Callable[..., Tensor], takes_complex: bool) -> Callable[..., Tensor]:
    def call(x: Tensor, *args: Any) -> Tensor:
        return (
            function(torch.view_as_complex(x), *args) if takes_complex else torch.view_as_real(function(x, *args))
        )

    return in_float64(call)


def fourier(op: str, draw: Draw) -> Call:
    shape, is_inverse = draw.shape(2, 3, least=2), op.startswith("i")
    size: Any = draw.maybe(draw.integer(1, 20))
    axes: Any = draw.axis(shape)
    if op.endswith("2"):
        size, axes = (
            draw.maybe([draw.integer(1, 9) for _ in range(2)]),
            draw.rng.permutation(len(shape))[:2].tolist(),
        )
    transform = on_pairs(lambda x, size, axes, norm: getattr(torch.fft, op)(x, size, axes, NORMS[norm]), is_inverse)
    return Call(
        op, transform, draw.normal([*shape, *[2] * is_inverse]), size, axes, draw.integer(0, 2), twice=draw.chance()
    )


def framed(op: str, draw: Draw) -> Call:
    n_fft, center, batch = draw.integer(4, 24), draw.chance(), [2] * draw.integer(0, 1)
    width = draw.integer(n_fft // 2, n_fft) if center or op == "stft" else n_fft
    hop, window = draw.maybe(draw.integer(1, max(width // 2, 1))), draw.between(0.5, 1, [width])
    if op == "stft":
        x, length = draw.normal([*batch, draw.integer(n_fft, 60)]), None
    else:
        frames = draw.integer(2, 6)
        x = draw.normal([*batch, n_fft // 2 + 1, frames, 2])
        length = draw.maybe(draw.integer(1, (hop or n_fft // 4) * (frames - 1)))

    def transform(x: Tensor, *args: Any) -> Tensor:
        *shared, mode, normalized, length = args
        if op == "stft":
            return torch.stft(x, *shared, PAD_MODES[mode], normalized, return_complex=True)
        return torch.istft(x, *shared, normalized, length=length)

    return Call(
        op,
        on_pairs(transform, op == "istft"),
        x,
        n_fft,
        hop,
        width,
        window,
        center,
        draw.integer(0, 3),
        draw.chance(),
        length,
    )


def hann_window(draw: Draw) -> Call:
    return Call("hann_window", partial(torch.hann_window, dtype=torch.float64), draw.integer(0, 20))


def distribution(name: str, draw: Draw) -> Call:
    shape, kind = draw.shape(1, 3), getattr(torch.distributions, name)

    def facts(p: Any, q: Any, value: Tensor) -> Tensor:
        return in_a_row([p.log_prob(value), p.entropy(), torch.distributions.kl_divergence(p, q)])

    if name in ("Normal", "Beta"):
        a, b = draw.between(0.3, 6, shape), draw.between(0.3, 6, draw.broadcastable(shape))
        value = draw.between(0.05, 0.95, [2, *shape])
        # PyTorch's derivative of digamma has only nine digits.
        draw.dtype = np.float32 if name == "Beta" else draw.dtype
        function = in_float64(lambda a, b, value: facts(kind(a, b), kind(b, a + b), value))
        return Call(name, function, *(x.astype(draw.dtype) for x in (a, b, value)))

    def both_ways(probs: Tensor, logits: Tensor, value: Tensor) -> Tensor:
        p, q = kind(probs=probs), kind(logits=logits)
        value = value.double() if name == "Bernoulli" else value
        return torch.cat([facts(p, q, value), facts(q, p, value)])

    value = draw.indices(2, [2, *shape]) if name == "Bernoulli" else draw.indices(shape[-1], [2, *shape[:-1]])
    return Call(name, in_float64(both_ways), draw.between(0.05, 0.95, shape), draw.normal(shape, 2), value)


def run(context: Context) -> None:
    families: dict[str, list[Maker]] = {
        "linalg": [
            *(partial(solver, op) for op in ("cholesky", "solve", "solve_triangular", "inv", "slogdet_parts")),
            *(partial(decomposition, f"{op}_parts") for op in ("qr", "eigh", "svd")),
        ],
        "fft": [
            *(partial(fourier, op) for op in ("rfft", "irfft", "rfft2", "irfft2")),
            *(partial(framed, op) for op in ("stft", "istft")),
            hann_window,
        ],
        "distributions": [partial(distribution, name) for name in ("Normal", "Categorical", "Bernoulli", "Beta")],
    }
    for name, makers in families.items():
        context.compare(name, cases(context, makers), sample_bytes=80_000)
