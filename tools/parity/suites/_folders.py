"""The Python side of a model's folder."""

import json
from collections.abc import Callable
from pathlib import Path

import timm
import torch
import transformers
from huggingface_hub import snapshot_download
from torch import Tensor, nn

transformers.logging.disable_progress_bar()


def downloaded(name: str) -> Path:
    return Path(snapshot_download(name, allow_patterns=["*.json", "model*.safetensors"], ignore_patterns=["*/*"]))


def load(folder: Path) -> tuple[nn.Module, Callable[[Tensor], Tensor]]:
    """The model in float32 and eval mode, and the function that ours computes. The folder must lack no tensor."""
    config = json.loads((folder / "config.json").read_text())
    if "architecture" in config:
        model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        return model, model
    kind = getattr(transformers, config["architectures"][0])
    model, report = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    if report["missing_keys"] or report["mismatched_keys"]:
        raise ValueError(f"{folder} does not load whole: {report}")
    if config["architectures"][0] in ("ViTModel", "Dinov2Model"):
        return model.eval(), lambda x: model(x).last_hidden_state[:, 0]
    return model.eval(), lambda x: model(x).logits
