"""From the same weights and batches, the reference models and the transformer follow PyTorch's losses."""

import numpy as np
import torch
from harness import Context
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from suites._models import Cnn, SuperRes, Transformer, UNet, mlp

STEPS = 20
TOLERANCE = 1e-3


def smooth_images(count: int, channels: int, size: int) -> Tensor:
    coarse = torch.rand(STEPS * count, channels, size // 4, size // 4)
    return functional.interpolate(coarse, scale_factor=4, mode="bilinear")


def batches_for(name: str) -> tuple[Tensor, Tensor]:
    """The examples of all steps. Targets follow from inputs, so that the loss falls."""
    if name == "superres":
        large = smooth_images(16, 3, 64)
        return functional.avg_pool2d(large, 2), large
    if name == "cnn":
        labels = torch.randint(10, (STEPS * 64,))
        # Inputs with a common offset make Adam swing, and then any two float32 runs drift apart.
        return smooth_images(64, 1, 28) - 0.5 + 0.2 * torch.randn(10, 1, 28, 28)[labels], labels
    if name == "unet":
        images = smooth_images(8, 1, 64)
        return images, (images[:, 0] * 10.999).long()
    if name == "transformer":
        tokens = torch.randint(3, (STEPS * 8, 65)).cumsum(1) % 50
        return tokens[:, :-1], tokens[:, 1:]
    features = torch.randn(STEPS * 32, 16)
    return features, features[:, :4].sum(1, keepdim=True).sin()


def loss_of(name: str, output: Tensor, target: Tensor) -> Tensor:
    if target.is_floating_point():
        return functional.mse_loss(output, target)
    return functional.cross_entropy(output.transpose(1, 2) if name == "transformer" else output, target)


def compare(context: Context, name: str, model: nn.Module) -> None:
    inputs, targets = (x.unflatten(0, (STEPS, -1)).clone().contiguous() for x in batches_for(name))
    save_file(model.state_dict(), context.folder / "start.safetensors")
    save_file({"inputs": inputs, "targets": targets}, context.folder / "batches.safetensors")
    context.run_program("train_model", name, context.folder)
    ours = load_file(context.folder / "results.safetensors")

    optimizer = torch.optim.Adam(model.parameters())
    losses = []
    for x, target in zip(inputs, targets, strict=True):
        loss = loss_of(name, model(x), target)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    error = np.abs(ours["losses"].numpy() / losses - 1).max()
    detail = f"from {losses[0]:.4g} to {losses[-1]:.4g}, within {error:.1e} (limit {TOLERANCE:.0e})"
    context.check(f"{name}, {STEPS} losses", error <= TOLERANCE, detail)

    model.load_state_dict(load_file(context.folder / "end.safetensors"))
    theirs = model.eval()(inputs[0]).detach()
    context.check_close(f"{name}, our weights in PyTorch", ours["output"].numpy(), theirs.numpy(), 1e-4)


def run(context: Context) -> None:
    torch.manual_seed(context.seed)
    models = {"mlp": mlp(), "superres": SuperRes(), "cnn": Cnn(), "unet": UNet(), "transformer": Transformer(50)}
    for name, model in models.items():
        compare(context, name, model)
