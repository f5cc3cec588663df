"""A ResNet-18 written with nn loads the published timm/resnet18.a1_in1k and gives PyTorch's logits."""

import numpy as np
import timm
import torch
from harness import ROOT, Context
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file

PHOTOS = ["train/chelsea.png", "test/coffee.png", "train/rocket.jpg"]
TOLERANCE = 1e-3


def run(context: Context) -> None:
    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    model = timm.create_model("resnet18.a1_in1k").eval()
    model.load_state_dict(load_file(weights))
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    images = torch.stack([prepare(Image.open(ROOT / "examples/photos" / name).convert("RGB")) for name in PHOTOS])
    with torch.no_grad():
        theirs = model(images).numpy()

    np.save(context.folder / "images.npy", images.numpy())
    context.run_program("resnet18", weights, context.folder / "images.npy", context.folder / "logits.npy")
    ours = np.load(context.folder / "logits.npy")
    error = np.abs(ours - theirs).max()
    detail = f"differ by {error:.1e} (limit {TOLERANCE:.0e}); classes {ours.argmax(1).tolist()}"
    context.check("ResNet-18 logits", error <= TOLERANCE, detail)
