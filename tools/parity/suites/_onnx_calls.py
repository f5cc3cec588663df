"""Nodes on random inputs, with the options and corner cases that ONNX's node tests leave out."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import onnx
from harness import Array

# The opset, nodes in ONNX's text syntax, and the inputs. The last node's outputs are compared.
Call = tuple[int, str, dict[str, Any]]


def as_array(value: Any) -> Array:
    """Python's floats become float32."""
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 and not isinstance(value, np.ndarray) else array


def model_of(opset: int, nodes: str, inputs: dict[str, Array]) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g () => () {{ {nodes} }}')
    for name, x in inputs.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, x.shape))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in model.graph.node[-1].output if name)
    return model


class Calls:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def __iter__(self) -> Iterator[Call]:
        for family in (
            self.small,
            self.signals,
            self.vision,
            self.quantized,
            self.sequences,
            self.losses,
            self.loops,
        ):
            yield from family()

    def normal(self, *shape: int) -> Array:
        return self.rng.standard_normal(shape, np.float32)

    def whole(self, dtype: type, *shape: int) -> Array:
        limits: Any = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def small(self) -> Iterator[Call]:
        for axis, ordered in product(("", ", axis = 0", ", axis = -1"), (0, 1)):
            yield (
                18,
                f"y, i, j, n = Unique<sorted = {ordered}{axis}>(x)",
                {"x": self.rng.integers(2, size=(6, 2, 5))},
            )
        for direction in ("LEFT", "RIGHT"):
            shifts = {"x": self.whole(np.uint8, 5, 1), "n": np.arange(8, dtype=np.uint8)}
            yield 18, f'y = BitShift<direction = "{direction}">(x, n)', shifts
        for size in (1, 3, 7, 15):
            yield (
                18,
                f"y = LRN<size = {size}, alpha = 0.7, beta = 0.6, bias = 2.0>(x)",
                {"x": self.normal(2, 5, 3, 2)},
            )
        for axes in ("", "<axes = [1]>", "<axes = [-1, 0]>"):
            yield 18, f"y = MeanVarianceNormalization{axes}(x)", {"x": self.normal(4, 9, 2, 3)}
        for k in (-2, 1, 9):
            yield 18, f"y = EyeLike<k = {k}, dtype = 7>(x)", {"x": self.normal(3, 4)}
        yield 18, "y = Det(x)", {"x": self.normal(2, 3, 4, 4)}
        yield 18, "y = Det(x)", {"x": [[[1.0, 2.0], [2.0, 4.0]], [[0.0, 1.0], [1.0, 0.0]]]}
        for shape in ([2, 9], [8, 3]):
            yield 18, "y = CenterCropPad<axes = [-1, 0]>(x, s)", {"x": self.normal(6, 2, 5), "s": shape}
        for time in (0, 1):
            given = {"x": self.normal(4, 4, 2), "n": [0, 4, 1, 3]}
            yield 18, f"y = ReverseSequence<time_axis = {time}, batch_axis = {1 - time}>(x, n)", given
        columns = {"x": self.normal(2, 12, 15), "s": [5, 6], "b": [2, 3]}
        yield 18, "y = Col2Im<pads = [1, 2, 0, 1], strides = [2, 1], dilations = [1, 2]>(x, s, b)", columns

    def signals(self) -> Iterator[Call]:
        for kind, periodic in product(("Hann", "Hamming", "Blackman"), (0, 1)):
            yield 17, f"y = {kind}Window<periodic = {periodic}>(n)", {"n": 11}
        for bands, length in ((80, 400), (10, 511), (40, 64)):
            mel = {"b": bands, "n": length, "r": 16000, "low": 20.0, "high": 7600.0}
            yield 17, "y = MelWeightMatrix(b, n, r, low, high)", mel
        for inverse, parts, length in product((0, 1), (1, 2), (3, 6, 8)):
            yield 17, f"y = DFT<inverse = {inverse}>(x, n)", {"x": self.normal(2, 6, 3, parts), "n": length}
        yield 20, "y = DFT<onesided = 1>(x)", {"x": self.normal(2, 4, 7, 1)}
        yield 20, "y = DFT(x, , a)", {"x": self.normal(2, 4, 7, 2), "a": -3}
        for onesided in (0, 1):
            frames = {"x": self.normal(2, 23, 1), "hop": 3, "w": self.normal(7)}
            yield 17, f"y = STFT<onesided = {onesided}>(x, hop, w)", frames

    def vision(self) -> Iterator[Call]:
        for mode, padding, corners in product(
            ("linear", "nearest", "cubic"), ("zeros", "border", "reflection"), (0, 1)
        ):
            options = f'mode = "{mode}", padding_mode = "{padding}", align_corners = {corners}'
            yield (
                20,
                f"y = GridSample<{options}>(x, g)",
                {"x": self.normal(2, 2, 4, 5), "g": self.normal(2, 6, 7, 2)},
            )
        for corners, size in ((0, [2, 1, 3, 4]), (1, [2, 1, 3, 4]), (0, [2, 1, 1, 4])):
            yield 20, f"y = AffineGrid<align_corners = {corners}>(t, s)", {"t": self.normal(2, 2, 3), "s": size}
        boxes = [[1.3, 2.1, 13.2, 9.4], [-6.0, -5.0, 30.3, 7.1], [4.0, 4.0, 4.5, 4.2], [3.0, 3.0, 3.0, 3.0]]
        for mode, shift, ratio in product(("avg", "max"), ("half_pixel", "output_half_pixel"), (0, 2)):
            options = f'mode = "{mode}", coordinate_transformation_mode = "{shift}", sampling_ratio = {ratio}'
            options += ", output_height = 2, output_width = 3, spatial_scale = 0.5"
            yield (
                16,
                f"y = RoiAlign<{options}>(x, b, i)",
                {"x": self.normal(2, 3, 6, 8), "b": boxes, "i": [1, 0, 1, 0]},
            )
        for centred in (0, 1):
            scores = np.round(self.normal(2, 3, 30))  # With ties.
            found = {"b": np.abs(self.normal(2, 30, 4)), "s": scores, "n": [9], "iou": [0.2], "low": [-1.0]}
            yield 11, f"y = NonMaxSuppression<center_point_box = {centred}>(b, s, n, iou, low)", found
        moved = {"x": self.normal(2, 4, 6, 5), "w": self.normal(6, 2, 2, 3), "o": self.normal(2, 24, 3, 4)}
        options = "group = 2, offset_group = 2, strides = [2, 1], dilations = [1, 2], pads = [1, 2, 0, 1]"
        yield (
            19,
            f"y = DeformConv<{options}>(x, w, o, b, m)",
            moved | {"b": self.normal(6), "m": self.normal(2, 12, 3, 4)},
        )

    def quantized(self) -> Iterator[Call]:
        for dtype in (np.uint8, np.int8):
            for options, shape in (("axis = 0", (3,)), ("axis = -1", (5,)), ("axis = 1, block_size = 2", (3, 3))):
                given = {"s": 0.01 + np.abs(self.normal(*shape)) / 50, "z": self.whole(dtype, *shape)}
                yield 21, f"y = QuantizeLinear<{options}>(x, s, z)", given | {"x": self.normal(3, 5)}
                yield 21, f"y = DequantizeLinear<{options}>(x, s, z)", given | {"x": self.whole(dtype, 3, 5)}
            zeros = {name: self.whole(dtype, 1)[0] for name in ("xz", "wz", "yz")}
            scales = {"xs": 0.013, "ws": 0.017, "ys": 0.31}
            factors = {"x": self.whole(dtype, 2, 3, 7), "w": self.whole(dtype, 7, 4)} | zeros | scales
            yield 21, "y = QLinearMatMul(x, xs, xz, w, ws, wz, ys, yz)", factors
            yield 21, "y = MatMulInteger(x, w, xz, wz)", factors | {"wz": self.whole(dtype, 4)}
            image = factors | {"x": self.whole(dtype, 2, 4, 5, 6), "w": self.whole(dtype, 6, 2, 3, 2)}
            options = "group = 2, pads = [1, 0, 2, 1], strides = [2, 1]"
            yield 21, f"y = ConvInteger<{options}>(x, w, xz, wz)", image
            filters = {"ws": np.abs(self.normal(6)) / 50, "b": self.whole(np.int16, 6).astype(np.int32)}
            yield 21, f"y = QLinearConv<{options}>(x, xs, xz, w, ws, wz, ys, yz, b)", image | filters
        for x in (self.normal(40), -np.abs(self.normal(9)), 0 * self.normal(3)):
            yield 21, "y, s, z = DynamicQuantizeLinear(x)", {"x": x}

    def sequences(self) -> Iterator[Call]:
        for op, gates, option in (
            ("GRU", 3, ", linear_before_reset = 1"),
            ("GRU", 3, ""),
            ("LSTM", 4, ""),
            ("RNN", 1, ""),
        ):
            weights = {
                "w": self.normal(1, gates * 3, 2),
                "r": self.normal(1, gates * 3, 3),
                "b": self.normal(1, gates * 6),
            }
            given = {"x": self.normal(4, 3, 2), "n": np.array([4, 0, 2], np.int32), "h": self.normal(1, 3, 3)}
            yield (
                17,
                f'y, s = {op}<hidden_size = 3, direction = "reverse"{option}>(x, w, r, b, n, h)',
                weights | given,
            )
        heads = {"q": self.normal(2, 4, 3, 4), "k": self.normal(2, 2, 5, 4), "v": self.normal(2, 2, 5, 6)}
        for causal, cap, mask in product((0, 1), (0.0, 1.5), (self.normal(3, 5), self.normal(2, 1, 3, 5) > 0)):
            yield 23, f"y = Attention<is_causal = {causal}, softcap = {cap}>(q, k, v, m)", heads | {"m": mask}
        past = {"pk": self.normal(2, 2, 2, 4), "pv": self.normal(2, 2, 2, 6)}
        yield 23, "y, k2, v2 = Attention<is_causal = 1, scale = 0.3>(q, k, v, , pk, pv)", heads | past
        yield 24, "y = Attention<is_causal = 1>(q, k, v, , , , n)", heads | {"n": [2, 5]}
        for interleaved in (0, 1):
            turned = {
                "x": self.normal(2, 3, 12),
                "c": self.normal(5, 2),
                "s": self.normal(5, 2),
                "p": [[4, 0, 2], [1, 1, 3]],
            }
            options = f"interleaved = {interleaved}, num_heads = 2, rotary_embedding_dim = 4"
            yield 23, f"y = RotaryEmbedding<{options}>(x, c, s, p)", turned

    def losses(self) -> Iterator[Call]:
        for op, reduction in product(
            ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"), ("mean", "sum", "none")
        ):
            labels = self.rng.integers(4, size=(3, 5), dtype=np.int32)
            given = {"x": self.normal(3, 4, 5), "t": labels, "w": np.abs(self.normal(4))}
            yield 13, f'y = {op}<reduction = "{reduction}", ignore_index = 2>(x, t, w)', given

    def loops(self) -> Iterator[Call]:
        body = """b (int64 i, bool c, float[2] a) => (bool d, float[2] e, float[2] f) {
            d = Less(i, m)  e = Add(a, x)  f = Neg(a) }"""
        for count, goes_on in ((0, True), (2, True), (9, True), (9, False)):
            yield (
                17,
                f"y, all = Loop<body = {body}>(n, on, x)",
                {"n": count, "on": goes_on, "m": 3, "x": self.normal(2)},
            )
