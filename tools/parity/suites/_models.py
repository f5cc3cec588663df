"""The examples' models in PyTorch, with the same parameter names."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1))


class SuperRes(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features, self.context, self.mix, self.detail = conv(3, 32), conv(32, 32), conv(32, 32), conv(32, 12)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.features(x).relu()
        coarse = functional.interpolate(
            self.context(functional.avg_pool2d(fine, 2)).relu(), fine.shape[2:], mode="bilinear"
        )
        detail = functional.pixel_shuffle(self.detail(self.mix(fine + coarse).relu()), 2)
        return detail + functional.interpolate(x, scale_factor=2, mode="bicubic")


class Cnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = conv(1, 32), conv(32, 64)
        self.fc1, self.fc2 = nn.Linear(3136, 128), nn.Linear(128, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(self.conv1(x).relu(), 2)
        x = functional.max_pool2d(self.conv2(x).relu(), 2)
        return self.fc2(self.fc1(x.flatten(1)).relu())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down1, self.down2, self.bottom, self.up2, self.up1 = (
            nn.Sequential(conv(inputs, outputs), nn.BatchNorm2d(outputs), nn.ReLU())
            for inputs, outputs in [(1, 16), (16, 32), (32, 64), (96, 32), (48, 16)]
        )
        self.head = nn.Conv2d(16, 11, 1)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.down1(x)
        middle = self.down2(functional.max_pool2d(fine, 2))
        x = self.bottom(functional.max_pool2d(middle, 2))
        for block, skip in [(self.up2, middle), (self.up1, fine)]:
            x = block(torch.cat([functional.interpolate(x, scale_factor=2, mode="bilinear"), skip], 1))
        return self.head(x)


class Transformer(nn.Module):
    def __init__(self, vocabulary: int, context: int = 64, width: int = 96) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(context, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 4, 4 * width, 0, "gelu", batch_first=True, norm_first=True)
            for _ in range(3)
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, vocabulary)

    def forward(self, x: Tensor) -> Tensor:
        length = x.shape[1]
        x = self.tokens(x) + self.positions(torch.arange(length))
        for layer in self.layers:
            x = layer(x, nn.Transformer.generate_square_subsequent_mask(length), is_causal=True)
        return self.head(self.norm(x))
