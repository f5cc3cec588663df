"""PyTorch's twins of the models that are timed."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import timm
from peer_language import Gpt
from torch import nn

sys.path.append(str(Path(__file__).resolve().parents[1] / "parity"))
from suites import _models

SMALL_MODELS: dict[str, Callable[[], nn.Module]] = {
    "superres": _models.SuperRes,
    "cnn": _models.Cnn,
    "unet": _models.UNet,
    "mlp": _models.mlp,
}
NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "ResNet-18": partial(timm.create_model, "resnet18"),
    "ResNet-50": partial(timm.create_model, "resnet50"),
    "MobileNetV2": partial(timm.create_model, "mobilenetv2_100"),
    "ConvNeXt-T": partial(timm.create_model, "convnext_tiny"),
    "ViT-Ti": partial(timm.create_model, "vit_tiny_patch16_224"),
    "GPT": partial(Gpt, positions=256, depth=6, width=384, heads=6),
    "GPT-long": partial(Gpt, positions=2048, depth=4, width=256, heads=4),
}
