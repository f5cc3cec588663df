"""The single calls that are timed: products, attention, special ops, and a seeded sweep of ops and shapes."""

import itertools
import math
import random
from collections.abc import Callable
from typing import Any

Call = dict[str, Any]
Input = dict[str, Any]
SWEEP_CALLS = 300
MOST_ELEMENTS = 4_000_000
MOST_MULTIPLICATIONS = 2_000_000_000


def tensor(*shape: int, **more: Any) -> Input:
    """`layout` may be "transposed" or "channels-last". With `below`, it holds integers below that.

    Otherwise it holds normal values, which `kind` makes "weights", "positive definite", a "flow" or "boxes".
    """
    return {"shape": list(shape), **more}


def call(op: str, inputs: list[Input], backward: bool = True, **options: int) -> Call:
    return {"op": op, "inputs": inputs, "options": options, "backward": backward}


def describe(work: Call) -> str:
    marks = {"transposed": " T", "channels-last": " NHWC", "": ""}
    inputs = ["x".join(map(str, x["shape"])) + marks[x.get("layout", "")] for x in work["inputs"][:2]]
    return ", ".join([f"{work['op']} {inputs[0]}", *inputs[1:], *(f"{k} {v}" for k, v in work["options"].items())])


def products() -> list[Call]:
    sizes = [(n, n, n) for n in (128, 256, 500, 1024, 2048)] + [
        (1576, 192, 768),
        (384, 1024, 8192),
        (128, 4096, 200),
    ]
    return [
        call("matmul", [tensor(rows, depth, layout=left), tensor(depth, columns, layout=right)], backward=False)
        for (rows, depth, columns), left, right in itertools.product(sizes, ("", "transposed"), ("", "transposed"))
    ]


def attentions() -> list[Call]:
    sizes = [(8, 8, 256, 64), (4, 4, 512, 32), (1, 8, 1024, 128), (1, 4, 2048, 64), (1, 2, 8192, 64)]
    return [call("attention", 3 * [tensor(*shape)], causal=causal) for shape in sizes for causal in (0, 1)]


def lstm(steps: int, batch: int, features: int, hidden: int) -> Call:
    weights = [tensor(4 * hidden, columns, kind="weights") for columns in (features, hidden)]
    return call("LSTM", [tensor(steps, batch, features), *weights, tensor(4 * hidden), tensor(4 * hidden)])


def special_ops() -> dict[str, list[Call]]:
    """Those of detection, flow, speech and science, each at a few usual sizes."""
    images = [(4, 3, 256, 256), (4, 64, 64, 96), (1, 2, 64, 64, 64)]
    regions = [(256, 256, 7, 2), (64, 128, 14, -1)]
    return {
        "grid_sample": [
            call("grid_sample", [tensor(n, c, *sides), tensor(n, *sides, len(sides), kind="flow")])
            for n, c, *sides in images
        ],
        "roi_align": [
            call(
                "roi_align",
                [tensor(1, channels, 50, 50), tensor(count, 5, kind="boxes")],
                size=size,
                samples=samples,
            )
            for channels, count, size, samples in regions
        ],
        "LSTM": [lstm(100, 8, 16, 32), lstm(50, 32, 64, 128), lstm(35, 64, 256, 512)],
        "ctc_loss": [
            call("ctc_loss", [tensor(steps, batch, classes), tensor(batch, length, below=classes - 1)])
            for steps, batch, classes, length in [(50, 64, 37, 10), (400, 16, 29, 100)]
        ],
        "scatter_reduce": [
            call(
                "scatter_reduce",
                [tensor(rows, width), tensor(10 * rows, width), tensor(10 * rows, below=rows)],
                reduction=way,
            )
            for rows, width, way in [(3000, 64, 0), (3000, 64, 2), (3000, 64, 3), (50_000, 1, 3)]
        ],
        "cholesky": [
            call("cholesky", [tensor(batch, n, n, kind="positive definite")])
            for batch, n in [(512, 8), (16, 64), (1, 1000)]
        ],
        "stft": [
            call("stft", [tensor(8, 32_000)], n_fft=n_fft, hop=hop) for n_fft, hop in [(400, 160), (1024, 256)]
        ],
    }


class Sweep:
    """Draws calls whose lengths are even on a logarithmic scale, so that odd and lopsided shapes are common."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def length(self, least: int, most: int) -> int:
        return round(math.exp(self.random.uniform(math.log(least), math.log(most))))

    def shape(self, rank: int) -> list[int]:
        while True:
            shape = [self.length(2, round(4 * MOST_ELEMENTS ** (1 / rank))) for _ in range(rank)]
            if 20_000 <= math.prod(shape) <= MOST_ELEMENTS:
                return shape

    def along_axis(self) -> Call:
        shape = self.shape(self.random.randint(1, 4))
        axis = self.random.randrange(len(shape))
        x, length = tensor(*shape), shape[axis]
        plain = ["softmax", "logsumexp", "sum", "max", "var", "cumsum", "sort", "flip"]
        return self.random.choice(
            [
                *(call(op, [x], axis=axis) for op in plain),
                call("topk", [x], axis=axis, k=self.length(1, length)),
                call("concat", [x, x], axis=axis),
                call("index_select", [x, tensor(self.length(1, length), below=length)], axis=axis),
                call("gather", [x, tensor(*shape, below=length)], axis=axis),
                call("multiply", [x, tensor(*(self.random.choice([1, n]) for n in shape))]),
                call(self.random.choice(["gelu", "tanh"]), [x]),
            ]
        )

    def layer(self) -> Call:
        rows, columns = self.shape(2)
        image = self.shape(4)
        x, channels = tensor(*image, layout=self.random.choice(["", "channels-last"])), tensor(image[1])
        outputs = self.length(1, 1024)
        batch, depth = self.length(1, 64), self.length(2, 512)
        return self.random.choice(
            [
                call("linear", [tensor(rows, columns), tensor(outputs, columns), tensor(outputs)]),
                call(
                    "matmul", [tensor(batch, self.length(1, 512), depth), tensor(batch, depth, self.length(1, 512))]
                ),
                call("layer_norm", [tensor(rows, columns), tensor(columns), tensor(columns)]),
                call("cross_entropy", [tensor(rows, columns), tensor(rows, below=columns)]),
                call("embedding", [tensor(rows, columns), tensor(self.length(1, rows), below=rows)]),
                call("batch_norm", [x, channels, channels]),
                call("group_norm", [x, channels, channels], groups=math.gcd(image[1], 8)),
            ]
        )

    def convolution(self) -> Call:
        while True:
            rank, batch = self.random.choice([1, 2, 2, 2, 3]), self.length(1, 32)
            sides = [self.length(4, [0, 20_000, 200, 40][rank])] * rank
            kernel = self.length(1, [0, 64, 7, 3][rank])
            stride, padding = self.random.choice([1, 1, 2, kernel]), self.random.choice([0, kernel // 2])
            groups = self.random.choice([1, 1, 1, self.length(2, 32), self.length(8, 512)])
            inputs, outputs = (self.length(1, max(512 // groups, 1)) for _ in range(2))
            x = tensor(batch, groups * inputs, *sides, layout=self.random.choice(["", "channels-last"]))
            transposed = groups == 1 and self.random.random() < 0.25
            pixels = batch * math.prod(sides) * stride ** (rank if transposed else -rank)
            work = (
                batch
                * math.prod(sides)
                * groups
                * inputs
                * outputs
                * (kernel / (1 if transposed else stride)) ** rank
            )
            largest = max(math.prod(x["shape"]), pixels * groups * outputs)
            if kernel > sides[0] or not 1e6 <= work <= MOST_MULTIPLICATIONS or largest > MOST_ELEMENTS:
                continue
            taps, bias = [kernel] * rank, tensor(groups * outputs)
            if transposed:
                return call(
                    "conv_transpose", [x, tensor(inputs, outputs, *taps), bias], stride=stride, padding=padding
                )
            weight = tensor(groups * outputs, inputs, *taps)
            return call("conv", [x, weight, bias], stride=stride, padding=padding, dilation=1, groups=groups)


def sweep(seed: int) -> list[Call]:
    source = Sweep(seed)
    kinds: list[Callable[[], Call]] = [source.along_axis, source.layer, source.convolution]
    filter_bank = [tensor(8, 1, 64_000), tensor(256, 1, 1024), tensor(256)]
    known_to_be_hard = [
        call("conv", filter_bank, stride=256, padding=0, dilation=1, groups=1),
        call("topk", [tensor(2_000_000)], axis=0, k=1000),
    ]
    return known_to_be_hard + [kinds[i % 3]() for i in range(SWEEP_CALLS - len(known_to_be_hard))]
