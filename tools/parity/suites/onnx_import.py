"""Models that PyTorch exports: outputs and gradients against PyTorch, and saved again against onnxruntime.

Files with local functions, and models that are cut, are among them.
"""

import logging
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import timm
import torch
from harness import ROOT, Array, Context, relative_error
from safetensors.numpy import load_file, save_file
from torch import Tensor, nn

from suites._models import SuperRes, Transformer, UNet

TOLERANCE = 1e-4
# The default exporter folds batch norms into convolutions, so its parameters are not all the module's.
EXPORTERS: dict[str, dict[str, Any]] = {
    "default": {},
    "optimize=False": {"optimize": False},
    "dynamo=False": {"dynamo": False, "do_constant_folding": False},
}


def export(model: nn.Module, sample: Tensor, axes: dict[int, str], options: dict[str, Any], path: Path) -> None:
    dynamic = {"dynamic_shapes": [axes]} if options.get("dynamo", True) else {"dynamic_axes": {"x": axes}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (sample,), path, input_names=["x"], verbose=False, **dynamic, **options)


def gradient_errors(model: nn.Module, ours: dict[str, Array]) -> dict[str, float]:
    """For each parameter that the file holds as it is, transposed, or with a batch norm folded in."""
    errors = {}
    names = [key.removeprefix("value:") for key in ours if key.startswith("value:")]
    for name, parameter in model.named_parameters():
        assert parameter.grad is not None
        value, gradient = parameter.detach().numpy(), parameter.grad.numpy()
        if name in names and value.ndim == 4:
            scale = (ours[f"value:{name}"] * value).sum((1, 2, 3)) / (value * value).sum((1, 2, 3))
            errors[name] = relative_error(ours[f"grad:{name}"] * scale[:, None, None, None], gradient)
        for ours_name in names:
            for turn in (np.asarray, np.transpose):
                if np.array_equal(turn(ours[f"value:{ours_name}"]), value):
                    errors[name] = relative_error(turn(ours[f"grad:{ours_name}"]), gradient)
    return errors


def compare_cut(context: Context, title: str, folder: Path, x: Array) -> None:
    """Cuts at two inner values. The saved file must pass the checker, and give what the whole model has there."""
    whole = onnx.load(folder / "model.onnx")
    inner = [node.output[0] for node in whole.graph.node[:-1] if node.op_type != "Constant" and node.output[0]]
    names = [inner[len(inner) // 2], inner[-1]]
    context.run_program("onnx", "cut", folder, *names)
    onnx.checker.check_model(folder / "cut.onnx", full_check=True)
    whole.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    expected = onnxruntime.InferenceSession(whole.SerializeToString()).run(names, {"x": x})
    found = onnxruntime.InferenceSession(folder / "cut.onnx").run(names, {"x": x})
    ports = onnx.load(folder / "cut.onnx").graph.output
    ranks = [len(port.type.tensor_type.shape.dim) for port in ports]
    worst = max(map(relative_error, found, expected))
    context.check(f"{title}, cut", worst <= TOLERANCE and ranks == [y.ndim for y in expected], f"{worst:.1e}")


def compare_functions(context: Context) -> None:
    """The tests' file with overloads, default attributes and calls in subgraphs, on new inputs."""
    folder = Path(tempfile.mkdtemp(dir=context.folder))
    shutil.copy(ROOT / "tests" / "onnx" / "files" / "functions.onnx", folder / "model.onnx")
    x = context.rng.standard_normal((4, 3), np.float32)
    save_file({"x": x}, folder / "given.safetensors")
    context.run_program("onnx", "run", folder)
    ours = load_file(folder / "results.safetensors")
    theirs = onnxruntime.InferenceSession(folder / "model.onnx").run(list(ours), {"x": x})
    worst = max(map(relative_error, ours.values(), theirs))
    context.check("local functions", worst <= TOLERANCE, f"{len(ours)} outputs; worst {worst:.1e}")
    compare_cut(context, "local functions", folder, x)


def compare(
    context: Context, title: str, model: nn.Module, sample: Tensor, x: Tensor, axes: dict[int, str]
) -> None:
    # Exporters merge equal weights and drop zero biases, as a new model has them.
    with torch.no_grad():
        for value in model.eval().state_dict().values():
            if value.is_floating_point():
                value += 0.02 * torch.randn_like(value)
    y = model(x.requires_grad_(x.is_floating_point()))
    dy = torch.randn_like(y).contiguous()
    y.backward(dy)

    # The whole model does not become a function, since that would leave no inner value to cut at.
    layers = {type(layer) for layer in model.modules()} - {type(model)}
    with_functions = EXPORTERS["dynamo=False"] | {"export_modules_as_functions": layers}
    for exporter, options in (EXPORTERS | {"functions": with_functions}).items():
        folder = Path(tempfile.mkdtemp(dir=context.folder))
        (folder / "saved").mkdir()
        export(model, sample, axes, options, folder / "model.onnx")
        save_file({"x": x.detach().numpy(), "dy": dy.numpy()}, folder / "given.safetensors")
        context.run_program("onnx", "differentiate", folder)
        ours = load_file(folder / "results.safetensors")

        gradients = gradient_errors(model, ours)
        errors = {"output": relative_error(ours["y"], y.detach().numpy()), **gradients}
        if x.grad is not None:
            errors["input gradient"] = relative_error(ours["dx"], x.grad.numpy())
        onnx.checker.check_model(folder / "saved" / "model.onnx")
        deployed = onnxruntime.InferenceSession(folder / "saved" / "model.onnx").run(
            None, {"x": x.detach().numpy()}
        )
        errors["saved again"] = relative_error(deployed[0], ours["y"])

        expected = len(list(model.parameters()))
        loaded = sum(key.startswith("value:") for key in ours)
        folded = exporter == "default" and any(isinstance(layer, nn.BatchNorm2d) for layer in model.modules())
        convolutions = sum(isinstance(layer, nn.Conv2d | nn.Linear) for layer in model.modules())
        complete = loaded == 2 * convolutions if folded else loaded == len(gradients) == expected
        worst = max(errors, key=errors.__getitem__)
        detail = f"{loaded} parameters, {len(gradients)} gradients compared; worst {errors[worst]:.1e} ({worst})"
        if exporter == "functions":
            functions = len(onnx.load(folder / "model.onnx").functions)
            complete, detail = complete and functions > 0, f"{functions} functions, {detail}"
        context.check(f"{title}, {exporter}", complete and errors[worst] <= TOLERANCE, detail)
        compare_cut(context, f"{title}, {exporter}", folder, x.detach().numpy())


def run(context: Context) -> None:
    torch.manual_seed(context.seed)
    onnxruntime.set_default_logger_severity(3)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    torch.backends.mha.set_fastpath_enabled(False)  # Its fused op has no ONNX form.
    compare_functions(context)
    images = {0: "batch", 2: "height", 3: "width"}
    compare(context, "superres", SuperRes(), torch.rand(2, 3, 16, 16), torch.rand(3, 3, 11, 14), images)
    compare(context, "unet", UNet(), torch.rand(2, 1, 16, 16), torch.rand(3, 1, 12, 20), images)
    tokens = [torch.randint(50, shape) for shape in ((2, 9), (3, 9))]
    compare(context, "transformer", Transformer(50, context=9), tokens[0], tokens[1], {0: "batch"})
    resnet = timm.create_model("resnet18", zero_init_last=False)
    compare(context, "ResNet-18", resnet, torch.rand(2, 3, 64, 64), torch.rand(1, 3, 40, 48), images)
