"""Calls of normalization.hpp, loss.hpp, attention.hpp, matmul.hpp and conv.hpp."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from suites._ops_draw import Call, Draw, Maker

REDUCTIONS = ["none", "mean", "sum"]
# A larger eps than usual keeps the gradients of groups with a few close values well conditioned.
EPS = 0.01


def fixed(weight: Tensor | None) -> Tensor | None:
    """PyTorch has no gradient for the weights of a loss."""
    return None if weight is None else weight.detach()


def in_float64(name: str) -> Callable[..., Tensor]:
    """Over thousands of positions, PyTorch's float32 sum for a bias is further off than the tolerance."""

    def call(x: Tensor, *rest: Any) -> Tensor:
        widened = (arg.double() if isinstance(arg, Tensor) else arg for arg in rest)
        return getattr(functional, name)(x.double(), *widened).to(x.dtype)

    return call


def batch_norm(draw: Draw) -> Call:
    def call(x: Tensor, weight: Any, bias: Any, mean: Tensor, var: Tensor, training: bool, momentum: float) -> Any:
        mean, var = mean.detach().clone(), var.detach().clone()
        return functional.batch_norm(x, mean, var, weight, bias, training, momentum), mean, var

    shape = draw.shape(2, 5)
    shape[0] += 5
    weight, bias, mean = (draw.normal(shape[1:2]) for _ in range(3))
    statistics = mean, draw.between(0.5, 2, shape[1:2])
    options = draw.chance(0.7), draw.pick([0.1, 0.5])
    return Call("batch_norm", call, draw.normal(shape) + 2, weight, draw.maybe(bias), *statistics, *options)


def group_norm(draw: Draw) -> Call:
    shape, groups = draw.shape(3, 5, least=2), draw.integer(1, 3)
    shape[1] *= groups
    x, weight, bias = draw.normal(shape) + 2, draw.normal(shape[1:2]), draw.maybe(draw.normal(shape[1:2]))
    if draw.chance(0.3):
        return Call(
            "instance_norm",
            lambda x, w, b, eps: functional.instance_norm(x, weight=w, bias=b, eps=eps),
            x,
            weight,
            bias,
            EPS,
        )
    return Call("group_norm", functional.group_norm, x, groups, weight, bias, EPS)


def layer_norm(draw: Draw) -> Call:
    shape = draw.shape(least=2)
    last = shape[draw.integer(0, len(shape) - 1) :]
    x, weight, bias = draw.normal(shape) + 2, draw.maybe(draw.normal(last)), draw.maybe(draw.normal(last))
    if draw.chance(0.3):
        return Call("rms_norm", functional.rms_norm, x, last, weight, draw.maybe(EPS))
    # Without a weight, PyTorch does not record the gradient of the bias.
    twice = weight is not None or bias is None
    return Call("layer_norm", functional.layer_norm, x, last, weight, bias, EPS, twice=twice)


def directions(draw: Draw) -> Call:
    shape = draw.shape(least=2)
    if draw.chance():
        return Call(
            "normalize", functional.normalize, draw.normal(shape), draw.pick([1, 2]), draw.axis(shape), 1e-12
        )
    a, b = draw.normal(shape), draw.between(0.5, 2, draw.broadcastable(shape))
    return Call("cosine_similarity", functional.cosine_similarity, a, b, draw.axis(shape), 1e-8)


def paired_loss(op: str, draw: Draw) -> Call:
    option = {"huber_loss": "delta", "smooth_l1_loss": "beta"}.get(op)

    def call(x: Tensor, target: Tensor, reduction: int, value: float) -> Tensor:
        return getattr(functional, op)(
            x, target, reduction=REDUCTIONS[reduction], **({option: value} if option else {})
        )

    shape = draw.shape(0)
    target = draw.between(0.1, 1, shape) if op == "kl_div" else draw.normal(shape)
    # PyTorch warns of a mean in kl_div.
    reduction = draw.pick([0, 2]) if op == "kl_div" else draw.integer(0, 2)
    return Call(op, call, draw.normal(shape), target, reduction, draw.pick([1.0, 0.3]))


def class_loss(op: str, draw: Draw) -> Call:
    def call(x: Tensor, target: Tensor, weight: Any, ignored: int, reduction: int, smoothing: float) -> Tensor:
        extra = {"label_smoothing": smoothing} if smoothing else {}
        weight = fixed(weight)
        return getattr(functional, op)(
            x, target, weight, ignore_index=ignored, reduction=REDUCTIONS[reduction], **extra
        )

    shape = draw.shape(2)
    shape[1] = classes = draw.pick([2, 3, 8, 11, 17, 40])
    ignored = draw.pick([-100, 1, 255])
    target = draw.indices(classes, [shape[0], *shape[2:]])
    target = np.where(draw.rng.random(target.shape) < 0.2, ignored, target)
    target.flat[0] = 0
    if op == "cross_entropy" and draw.chance(0.2):
        target, ignored = draw.between(0, 1, shape), -100
    weight = draw.maybe(draw.between(0.5, 2, [classes]))
    smoothing = draw.pick([0, 0.1]) if op == "cross_entropy" else 0
    return Call(op, call, draw.normal(shape, 3), target, weight, ignored, draw.integer(0, 2), smoothing)


def binary_loss(op: str, draw: Draw) -> Call:
    def call(x: Tensor, target: Tensor, weight: Any, reduction: int, pos_weight: Any) -> Tensor:
        options: dict[str, Any] = {"weight": fixed(weight), "reduction": REDUCTIONS[reduction]}
        if op == "bce":
            return functional.binary_cross_entropy(x, target, **options)
        return functional.binary_cross_entropy_with_logits(x, target, pos_weight=fixed(pos_weight), **options)

    shape = draw.shape()
    weight, pos_weight = (draw.maybe(draw.between(0.2, 3, draw.broadcastable(shape))) for _ in range(2))
    x, pos_weight = (draw.between(0.02, 0.98, shape), None) if op == "bce" else (draw.normal(shape, 4), pos_weight)
    # PyTorch's second derivative of bce adds 1e-12 to its denominators, which shows in float64.
    return Call(op, call, x, draw.between(0, 1, shape), weight, draw.integer(0, 2), pos_weight, twice=op != "bce")


def attention(draw: Draw) -> Call:
    def call(query: Tensor, key: Tensor, value: Tensor, mask: Any, is_causal: bool, scale: Any) -> Tensor:
        with sdpa_kernel(SDPBackend.MATH):  # The only one with second derivatives.
            return functional.scaled_dot_product_attention(
                query, key, value, mask, is_causal=is_causal, scale=scale
            )

    batch = [draw.integer(1, 3) for _ in range(draw.integer(0, 2))]
    queries, keys, features, values = (draw.pick([1, 2, 3, 5, 33]) for _ in range(4))
    inputs = (draw.normal(batch + matrix) for matrix in ([queries, features], [keys, features], [keys, values]))
    mask = draw.maybe(draw.pick([draw.mask, draw.normal])(draw.broadcastable(batch) + [queries, keys]))
    return Call("attention", call, *inputs, mask, mask is None and draw.chance(), draw.maybe(0.3))


def product(draw: Draw) -> Call:
    batch = [draw.integer(1, 3) for _ in range(draw.integer(0, 2))]
    rows, inner, columns = (draw.pick([1, 2, 3, 7, 16, 37]) for _ in range(3))
    a = draw.normal([inner] if draw.chance(0.1) else [*draw.broadcastable(batch), rows, inner])
    if draw.chance():
        return Call(
            "linear", functional.linear, a, draw.normal([columns, inner], 0.3), draw.maybe(draw.normal([columns]))
        )
    b = draw.normal([inner] if draw.chance(0.1) else [*draw.broadcastable(batch), inner, columns], 0.3)
    return Call("matmul", torch.matmul, a, b)


def convolution(op: str, draw: Draw) -> Call:
    rank, groups = draw.integer(1, 3), draw.pick([1, 1, 2, 3])
    plain = draw.chance(0.3)  # The window that has kernels of its own.
    kernel, stride, dilation = (
        [usual if plain else draw.integer(1, 3) for _ in range(rank)] for usual in (3, 1, 1)
    )
    padding = [1 if plain else draw.integer(0, 2) for _ in range(rank)]
    inputs, outputs = (groups * draw.pick([1, 2, 3, 8, 17] if rank < 3 else [1, 2, 3]) for _ in range(2))
    extents = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    x = draw.normal([draw.integer(1, 3), inputs, *(extent + draw.integer(0, 5) for extent in extents)])
    bias, scale = draw.maybe(draw.normal([outputs])), float(np.prod(kernel) * inputs) ** -0.5
    if op == "conv_transpose":
        weight = draw.normal([inputs, outputs // groups, *kernel], scale)
        padding = [min(amount, extent - 1) for amount, extent in zip(padding, extents, strict=True)]
        extra = [draw.integer(0, step - 1) for step in stride]
        return Call(
            op,
            in_float64(f"conv_transpose{rank}d"),
            x,
            weight,
            bias,
            stride,
            padding,
            extra,
            groups,
            dilation,
        )
    function = in_float64(f"conv{rank}d")
    weight = draw.normal([outputs, inputs // groups, *kernel], scale)
    if op == "conv_same":
        return Call(op, lambda x, w, b, d, g: function(x, w, b, 1, "same", d, g), x, weight, bias, dilation, groups)
    return Call(op, function, x, weight, bias, stride, padding, dilation, groups)


MAKERS: list[Maker] = [
    *[batch_norm, group_norm, layer_norm, attention] * 2,
    directions,
    *(partial(paired_loss, op) for op in ("mse_loss", "l1_loss", "huber_loss", "smooth_l1_loss", "kl_div")),
    *(partial(class_loss, op) for op in ("cross_entropy", "cross_entropy", "nll_loss")),
    *(partial(binary_loss, op) for op in ("bce", "bce_with_logits")),
]
PRODUCT_MAKERS: list[Maker] = [
    product,
    *(partial(convolution, op) for op in ("conv", "conv", "conv_same", "conv_transpose")),
]
