"""ONNX's Resize as its specification words it, in exact fractions. It decides where a peer and we differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from harness import Answer, Array, Case

from suites._resize import agree, along

HALF = Fraction(1, 2)


@dataclass
class Axis:
    length: int
    out: int
    scale: Fraction
    corner: Fraction  # The output length that align_corners goes by.
    coordinates: str
    roi: tuple[Fraction, Fraction]

    @property
    def is_resized(self) -> bool:
        return self.scale != 1 or self.out != self.length or self.roi != (0, 1)

    def source(self, i: int) -> Fraction:
        centre, last = (i + HALF) / self.scale - HALF, self.length - 1
        progress = Fraction(i, self.out - 1) if self.out > 1 else HALF
        return {
            "half_pixel": centre,
            "half_pixel_symmetric": centre + HALF * (self.length - self.out / self.scale),
            "pytorch_half_pixel": centre * (self.out > 1),
            "align_corners": i * last / (self.corner - 1) if self.out > 1 else Fraction(0),
            "asymmetric": i / self.scale,
            "tf_half_pixel_for_nn": centre + HALF,
            "tf_crop_and_resize": last * (self.roi[0] + progress * (self.roi[1] - self.roi[0])),
        }[self.coordinates]

    def is_outside(self, i: int) -> bool:
        return self.coordinates == "tf_crop_and_resize" and not 0 <= self.source(i) <= self.length - 1


def axes_of(options: dict[str, Any], shape: Sequence[int]) -> dict[int, Axis]:
    numbers = [number % len(shape) for number in options.get("axes", range(len(shape)))]
    lengths = [shape[number] for number in numbers]
    if "scales" in options:
        scales, nudge = [Fraction(scale) for scale in options["scales"]], Fraction(0)
    else:
        scales, nudge = [Fraction(*pair) for pair in zip(options["sizes"], lengths, strict=True)], HALF
    if policy := options.get("keep_aspect_ratio_policy"):
        scales = [min(scales) if policy == "not_larger" else max(scales)] * len(scales)
    roi = [Fraction(edge) for edge in options.get("roi", [0] * len(numbers) + [1] * len(numbers))]
    axes = {}
    for i, (length, scale) in enumerate(zip(lengths, scales, strict=True)):
        out = math.floor(length * scale + nudge)
        corner = length * scale if "scales" in options else Fraction(out)
        coordinates = options["coordinate_transformation_mode"]
        axes[numbers[i]] = Axis(length, out, scale, corner, coordinates, (roi[i], roi[len(numbers) + i]))
    return axes


def weights_of(options: dict[str, Any], axis: Axis, source: Fraction) -> Array:
    row = np.zeros(axis.length)
    if options["mode"] == "nearest":
        index = {
            "round_prefer_floor": math.ceil(source - HALF),
            "round_prefer_ceil": math.floor(source + HALF),
            "floor": math.floor(source),
            "ceil": math.ceil(source),
        }[options["nearest_mode"]]
        row[np.clip(index, 0, axis.length - 1)] = 1
        return row
    squeeze = min(float(axis.scale), 1.0) if options.get("antialias") else 1.0
    margin = 0 if options.get("exclude_outside") else math.ceil(4 / squeeze + 1 / axis.scale)
    indices = np.arange(-margin, axis.length + margin)
    d, a = np.abs(indices - float(source)) * squeeze, options.get("cubic_coeff_a", -0.75)
    cubic = np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4) * (d < 2))
    np.add.at(
        row, np.clip(indices, 0, axis.length - 1), cubic if options["mode"] == "cubic" else np.maximum(1 - d, 0)
    )
    return row / (row.sum() or 1)


def by_specification(case: Case, answer: Answer) -> bool:
    """Whether our output is the specification's."""
    y = case.inputs[0].astype(np.float64)
    axes = {number: axis for number, axis in axes_of(case.options, y.shape).items() if axis.is_resized}
    for number, axis in axes.items():
        y = along(y, number, np.array([weights_of(case.options, axis, axis.source(i)) for i in range(axis.out)]))
    for number, axis in axes.items():
        outside = [axis.is_outside(i) for i in range(axis.out)]
        np.moveaxis(y, number, 0)[outside] = case.options.get("extrapolation_value", 0)
    if case.inputs[0].dtype == np.uint8:
        y = np.clip(np.rint(y), 0, 255)
    return bool(answer.outputs) and agree(case, answer.outputs[0], y)
