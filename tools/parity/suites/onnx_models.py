"""Recurrent, sampling, detection, quantized and speech models in ONNX files, against onnxruntime."""

import logging
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
import torch
import torchvision
from harness import Array, Context, relative_error
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file
from torch import Tensor, nn

TOLERANCE = 1e-4


class Recurrent(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Any:
        return self.layer(x)[0]


class SpatialTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.locate = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(4 * 10 * 10, 6))

    def forward(self, x: Tensor) -> Tensor:
        theta = self.locate(x).view(-1, 2, 3) + torch.eye(2, 3)
        return nn.functional.grid_sample(
            x, nn.functional.affine_grid(theta, list(x.shape), False), align_corners=False
        )


class Flow(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.raft = torchvision.models.optical_flow.raft_small()

    def forward(self, x: Tensor) -> Any:
        return self.raft(x[:1], x[1:], 2)[-1]


def exported(context: Context, model: nn.Module, sample: Any, dynamo: bool) -> Path:
    folder = Path(tempfile.mkdtemp(dir=context.folder))
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model.eval(), (sample,), folder / "model.onnx", input_names=["x"], verbose=False, dynamo=dynamo
        )
    return folder


def published(context: Context, repository: str, file: str) -> Path:
    folder = Path(tempfile.mkdtemp(dir=context.folder))
    shutil.copy(hf_hub_download(repository, file), folder / "model.onnx")
    return folder


def compare_outputs(context: Context, title: str, folder: Path, inputs: dict[str, Array]) -> None:
    save_file(inputs, folder / "given.safetensors")
    context.run_program("onnx", "run", folder)
    ours = load_file(folder / "results.safetensors")
    runtime = onnxruntime.InferenceSession(folder / "model.onnx")
    theirs = dict(zip((port.name for port in runtime.get_outputs()), runtime.run(None, inputs), strict=True))
    worst = max(relative_error(ours[name], value) for name, value in theirs.items())
    shapes = [value.shape for value in theirs.values()]
    context.check(
        title, worst <= TOLERANCE and all(v.size for v in theirs.values()), f"{shapes}; worst {worst:.1e}"
    )


def compare_training(context: Context, title: str, model: nn.Module, x: Tensor, dynamo: bool) -> None:
    """Exporters rearrange weights, so gradients are compared at the input and only counted at the weights."""
    title = f"{title}, dynamo={dynamo}"
    folder = exported(context, model, x, dynamo)
    compare_outputs(context, title, folder, {"x": x.numpy()})

    # In float32, rounding decides on which side of a ReLU's or a sample's kink some values fall.
    x = x.double().requires_grad_()
    # RAFT detaches its flow between iterations, which a file cannot say, and makes its grids in float32.
    with patch.object(Tensor, "detach", lambda tensor: tensor), patch.object(Tensor, "float", Tensor.double):
        y = model.double()(x)
    dy = torch.randn_like(y).contiguous()
    (dx,) = torch.autograd.grad(y, x, dy)
    (folder / "saved").mkdir()
    save_file({"x": x.detach().numpy(), "dy": dy.numpy()}, folder / "given.safetensors")
    context.run_program("onnx", "differentiate", folder)
    ours = load_file(folder / "results.safetensors")
    error = relative_error(ours["dx"], dx.numpy())
    trained = sum(bool(np.any(value)) for key, value in ours.items() if key.startswith("grad:"))
    context.check(
        f"{title}, gradient", error <= TOLERANCE and trained > 0, f"{error:.1e}; {trained} weights get one"
    )


def compare_padded(context: Context, op: str, gates: int, states: list[str]) -> None:
    """One node in both directions, on sequences of unequal lengths. An LSTM has peepholes."""
    shapes = {"x": (5, 3, 2), "w": (2, gates * 4, 2), "r": (2, gates * 4, 4), "b": (2, gates * 8)}
    shapes |= dict.fromkeys(states, (2, 3, 4)) | ({"p": (2, 12)} if op == "LSTM" else {})
    inputs: dict[str, Array] = {name: torch.randn(shape).numpy() for name, shape in shapes.items()}
    names = [*list(inputs)[:4], "lengths", *list(inputs)[4:]]
    inputs["lengths"] = np.array([5, 1, 3], np.int32)
    ports = ", ".join(f"{'int32' if name == 'lengths' else 'float'}[] {name}" for name in names)
    outputs = ["y", *(f"last_{name}" for name in states)]
    results = ", ".join(f"float[] {name}" for name in outputs)
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 17]> g ({ports}) => ({results}) {{
        {", ".join(outputs)} = {op}<hidden_size = 4, direction = "bidirectional">({", ".join(names)}) }}"""
    )
    folder = Path(tempfile.mkdtemp(dir=context.folder))
    onnx.save(model, folder / "model.onnx")
    compare_outputs(context, f"{op} node with lengths", folder, inputs)


def run(context: Context) -> None:
    torch.manual_seed(context.seed)
    onnxruntime.set_default_logger_severity(3)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    for dynamo in (True, False):
        compare_training(
            context, "LSTM", Recurrent(nn.LSTM(4, 6, 2, bidirectional=True)), torch.randn(5, 2, 4), dynamo
        )
        compare_training(context, "GRU", Recurrent(nn.GRU(4, 6, 2, batch_first=True)), torch.randn(2, 5, 4), dynamo)
        compare_training(context, "spatial transformer", SpatialTransformer(), torch.rand(2, 3, 12, 12), dynamo)
    compare_training(context, "RAFT", Flow(), torch.randn(2, 3, 128, 128), dynamo=True)

    detector = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=3
    )
    image = torch.rand(3, 200, 240)
    # Untrained scores all but tie, so rounding would decide their order. Statistics and larger weights part them.
    with torch.no_grad():
        for scorer in (detector.rpn.head.cls_logits, detector.roi_heads.box_predictor.cls_score):
            scorer.weight *= 30
            scorer.bias.zero_()
        for _ in range(40):
            detector.backbone(torch.randn(2, 3, 96, 96))
    compare_outputs(context, "Faster R-CNN", exported(context, detector, [image], False), {"x": image.numpy()})

    ids = np.array([[101, 2023, 2003, 1037, 2460, 6251, 1012, 102]])
    folder = published(context, "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    tokens = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    compare_outputs(context, "quantized MiniLM", folder, tokens)

    phonemes = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]])
    folder = published(context, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    without_noise = np.array([0, 1, 0], np.float32)
    lengths = np.array([phonemes.size])
    speech: dict[str, np.ndarray] = {"input": phonemes, "input_lengths": lengths, "scales": without_noise}
    compare_outputs(context, "piper", folder, speech)

    compare_padded(context, "LSTM", 4, ["h", "c"])
    compare_padded(context, "GRU", 3, ["h"])
    compare_padded(context, "RNN", 1, ["h"])
