"""Writes a small model as PyTorch exports it by default, and PyTorch's answers for it."""

from pathlib import Path

import onnx
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

FOLDER = Path(__file__).parent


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


if __name__ == "__main__":
    torch.manual_seed(0)
    model, path = Model().eval(), FOLDER / "pytorch.onnx"
    axes = [{0: "batch", 2: "height", 3: "width"}]
    torch.onnx.export(model, (torch.randn(2, 2, 4, 4),), path, dynamic_shapes=axes, external_data=False)
    exported = onnx.load(path)
    for node in exported.graph.node:
        del node.metadata_props[:]  # Stack traces.
    onnx.save(exported, path)

    x = torch.randn(3, 2, 3, 5)
    y = model(x)
    dy = torch.randn_like(y)
    (gradient,) = torch.autograd.grad(y, model.conv.weight, dy)
    count = torch.tensor(sum(parameter.numel() for parameter in model.parameters()))
    answers = {"x": x, "y": y.detach(), "dy": dy, "conv.weight.grad": gradient, "parameter_count": count}
    save_file(answers, FOLDER / "pytorch.safetensors")
