"""Writes small models as PyTorch exports them, and PyTorch's answers for them.

The model with local functions is written as text, and onnxruntime answers for it.
"""

from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

FOLDER = Path(__file__).parent

# Overloads, default attributes and their references, calls in functions and subgraphs, and an omitted input.
FUNCTIONS = """
<ir_version: 10, opset_import: ["": 18, "local": 1]>
main (float[N, 3] x) => (float[N, 3] plain, float[N, 3] given, float[N, 3] other, float[N, 3] looped)
<float[3] w = {0.5, -1.5, 2.0}> {
    plain = local.Act(x, w)
    given = local.Act<slope = 0.75>(x, w)
    other = local.Act:negated(x)
    low = Constant<value_float = -0.5>()
    limited = local.Limit(given, , low)
    raised = local.Limit(plain, low)
    both = Add(limited, raised)
    looped = local.Repeat<count = 2>(both, w)
}
<domain: "local", opset_import: ["": 18]>
Act <slope: float = 0.25> (a, b) => (y) { x = Mul(a, b)  y = LeakyRelu<alpha: float = @slope>(x) }
<domain: "local", overload: "negated", opset_import: ["": 18]>
Act (a) => (y) { y = Neg(a) }
<domain: "local", opset_import: ["": 18]>
Limit (a, low, high) => (y) { y = Clip(a, low, high) }
<domain: "local", opset_import: ["": 18, "local": 1]>
Repeat <count, leak: float = 0.125> (a, b) => (y) {
    n = Constant<value_int: int = @count>()
    y = Loop(n, , a) <body = body (int64 i, bool on, float[N, 3] x) => (bool still, float[N, 3] next) {
        still = Identity(on)
        next = local.Act<slope: float = @leak>(x, b)
    }>
}
"""


class Model(nn.Module):
    """The exporter turns its buffer, its numbers and the ones and zeros of its group norm into initializers too."""

    def __init__(self) -> None:
        super().__init__()
        self.conv, self.norm, self.linear = nn.Conv2d(2, 8, 3, padding=1), nn.GroupNorm(2, 8), nn.Linear(2, 3)
        self.gain = nn.Parameter(torch.tensor(1.5))
        self.offset = nn.Buffer(torch.randn(2, 1, 1))
        for parameter in self.norm.parameters():
            nn.init.normal_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        y = functional.pixel_shuffle(functional.gelu(self.norm(self.conv(x - self.offset))), 2)
        y = y * 0.25 + functional.interpolate(x, y.shape[2:], mode="bicubic")
        return self.linear(y.flatten(2).transpose(1, 2)) * self.gain


class Resizes(nn.Module):
    """Scales that float32 rounds down, corners of fractional lengths, a length that stays, and ties of nearest."""

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        calls: list[dict[str, Any]] = [
            {"scale_factor": 0.7},
            {"scale_factor": 0.7, "mode": "bilinear"},
            {"scale_factor": (1.3, 5 / 6), "mode": "bicubic"},
            {"scale_factor": (0.55, 0.45), "mode": "bilinear", "align_corners": True},
            {"scale_factor": (1.05, 1.0), "mode": "bilinear"},
            {"size": (1, 74)},
        ]
        return tuple(functional.interpolate(x, **call) for call in calls)


class Bounds(nn.Module):
    """A bound that is computed, and one that is a weight."""

    def __init__(self) -> None:
        super().__init__()
        self.ceiling = nn.Parameter(torch.tensor(2.5))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return torch.clamp(x, 0 * x.min(), x.mean()), torch.clamp(x, x.min(), self.ceiling)


def export(model: nn.Module, x: Tensor, name: str, **options: Any) -> None:
    torch.onnx.export(model.eval(), (x,), FOLDER / name, external_data=False, **options)
    exported = onnx.load(FOLDER / name)
    for node in exported.graph.node:
        del node.metadata_props[:]  # Stack traces.
    onnx.save(exported, FOLDER / name)


def write_resizes() -> None:
    x = torch.randn(1, 1, 10, 6)
    answers = {f"y{number}": y for number, y in enumerate(Resizes()(x))}
    export(Resizes(), x, "resizes.onnx", input_names=["x"], output_names=list(answers))
    old = {"dynamo": False, "opset_version": 17}
    export(Resizes(), x, "resizes17.onnx", input_names=["x"], output_names=list(answers), **old)
    save_file({"x": x, **answers}, FOLDER / "resizes.safetensors")


def write_bounds() -> None:
    model, x = Bounds(), torch.tensor([1.0, 2.0, 6.0], requires_grad=True)
    export(model, x, "bounds17.onnx", input_names=["x"], output_names=["y0", "y1"], dynamo=False, opset_version=17)
    dx, dceiling = torch.autograd.grad(model(x)[1].square().sum(), (x, model.ceiling))
    save_file({"dx": dx, "dceiling": dceiling}, FOLDER / "bounds.safetensors")


def write_functions() -> None:
    model = onnx.parser.parse_model(FUNCTIONS)
    onnx.checker.check_model(model)
    onnx.save(model, FOLDER / "functions.onnx")
    x = torch.randn(4, 3)
    names = [port.name for port in model.graph.output]
    answers = onnxruntime.InferenceSession(FOLDER / "functions.onnx").run(names, {"x": x.numpy()})
    save_file(
        {"x": x, **dict(zip(names, map(torch.tensor, answers), strict=True))}, FOLDER / "functions.safetensors"
    )


def write_model() -> None:
    model = Model()
    export(model, torch.randn(2, 2, 4, 4), "pytorch.onnx", dynamic_shapes=[{0: "batch", 2: "height", 3: "width"}])
    x = torch.randn(3, 2, 3, 5)
    y = model(x)
    dy = torch.randn_like(y)
    (gradient,) = torch.autograd.grad(y, model.conv.weight, dy)
    count = torch.tensor(sum(parameter.numel() for parameter in model.parameters()))
    answers = {"x": x, "y": y.detach(), "dy": dy, "conv.weight.grad": gradient, "parameter_count": count}
    save_file(answers, FOLDER / "pytorch.safetensors")


if __name__ == "__main__":
    for write in (write_model, write_resizes, write_bounds, write_functions):
        torch.manual_seed(0)
        write()
