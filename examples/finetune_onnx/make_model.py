"""Writes upscaler.onnx: a PyTorch model that has learnt to double the size of drawings, but has seen no photo."""

from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional


class Upscaler(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.detail = nn.Sequential(
            nn.Conv2d(3, 24, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(24, 24, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(24, 12, 3, padding=1),
            nn.PixelShuffle(2),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.detail(x) + functional.interpolate(x, scale_factor=2, mode="bicubic")


def drawings(count: int, side: int) -> Tensor:
    """Discs of flat colour."""
    images = torch.rand(count, 3, 1, 1)
    rows, columns = torch.meshgrid(torch.arange(side), torch.arange(side), indexing="ij")
    for _ in range(6):
        y, x, radius = torch.rand(3, count, 1, 1, 1) * side
        images = torch.where(torch.hypot(rows - y, columns - x) < radius / 2, torch.rand(count, 3, 1, 1), images)
    return images


if __name__ == "__main__":
    torch.manual_seed(0)
    model = Upscaler()
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    for _ in range(600):
        large = drawings(16, 32)
        small = functional.interpolate(large, scale_factor=0.5, mode="bicubic", antialias=True)
        functional.mse_loss(model(small), large).backward()
        optimizer.step()
        optimizer.zero_grad()

    path = Path(__file__).with_name("upscaler.onnx")
    axes = [{0: "batch", 2: "height", 3: "width"}]
    torch.onnx.export(model.eval(), (small,), path, dynamic_shapes=axes, external_data=False)
    exported = onnx.load(path)
    for node in exported.graph.node:
        del node.metadata_props[:]  # Stack traces.
    onnx.save(exported, path)
