"""Writes this folder's files with the libraries imported below, and what Pillow reads from each image."""

import gzip
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from huggingface_hub import save_torch_state_dict
from PIL import Image, ImageOps
from safetensors.numpy import save_file

FOLDER = Path(__file__).parent


def write_images() -> None:
    rgba = Image.fromarray(np.random.default_rng(0).integers(0, 256, (5, 7, 4), np.uint8))
    rgb = rgba.convert("RGB")
    rgba.save(FOLDER / "rgba.png")
    rgb.save(FOLDER / "transparent_color.png", transparency=rgb.getpixel((1, 1)))
    rgb.convert("1").save(FOLDER / "one_bit.png")
    rgb.convert("L").save(FOLDER / "grey.png")
    rgba.convert("LA").save(FOLDER / "grey_alpha.png")
    rgb.quantize(9).save(FOLDER / "palette.png", transparency=2)
    rgb.convert("L").save(FOLDER / "grey.jpg")
    rgb.save(FOLDER / "progressive.jpg", progressive=True, subsampling=0)
    Image.frombytes("CMYK", rgba.size, rgba.tobytes()).save(FOLDER / "cmyk.jpg")
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[0x010F], exif[0x0112] = "maker", orientation
        rgb.save(FOLDER / f"orientation{orientation}.{'jpg' if orientation in (3, 6) else 'png'}", exif=exif)

    expected = {}
    for path in sorted([*FOLDER.glob("*.png"), *FOLDER.glob("*.jpg")]):
        if path.name != "sixteen_bit.png":
            upright = ImageOps.exif_transpose(Image.open(path))
            expected[path.name] = np.array(upright.convert("RGBA")).transpose(2, 0, 1).copy()
    expected["luma"] = np.array(rgb.convert("L"))[None]
    expected["indices"] = np.array(Image.open(FOLDER / "palette.png"))[None]
    save_file(expected, FOLDER / "pillow.safetensors")
    Image.fromarray(np.array([[0, 1, 0x1234, 65535]], np.uint16)).save(FOLDER / "sixteen_bit.png")


def write_arrays() -> None:
    values = np.arange(24).reshape(2, 3, 4)
    np.save(FOLDER / "float32.npy", values.astype("<f4"))
    np.save(FOLDER / "fortran_big_endian.npy", np.asfortranarray(values.astype(">f8")))
    idx = bytes([0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 3, 1, 2, 3, 4, 5, 6])
    (FOLDER / "bytes.idx.gz").write_bytes(gzip.compress(idx, mtime=0))
    dtypes = "uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64 bool".split()  # noqa: SIM905
    tensors = {name: torch.tensor([[0, 1, 100]]).to(getattr(torch, name)) for name in dtypes}
    safetensors.torch.save_file(tensors, FOLDER / "torch.safetensors", {"format": "pt"})


def write_archives() -> None:
    values = np.arange(24).reshape(2, 3, 4)
    arrays = {"größe/x": np.asfortranarray(values.astype(">f4")), "none": np.zeros((0, 2)), "step": np.int16(-7)}
    np.savez(FOLDER / "stored.npz", values, **arrays)
    np.savez_compressed(FOLDER / "compressed.npz", values, **arrays)
    np.savez_compressed(FOLDER / "with_strings.npz", names=np.array(["cat", "dog"]), zeros=np.zeros(300_000, "u1"))


def write_weights() -> None:
    weights = {name: torch.full((4,), float(number)) for number, name in enumerate(("a.weight", "a.bias", "b"))}
    torch.save(weights, FOLDER / "weights.pt")
    torch.save(weights, FOLDER / "old_weights.pth", _use_new_zipfile_serialization=False)
    (FOLDER / "sharded").mkdir(exist_ok=True)
    save_torch_state_dict(weights, FOLDER / "sharded", max_shard_size=32)


def write_other_images() -> None:
    for extension in ("bmp", "gif", "tif", "webp"):
        Image.new("RGB", (2, 2)).save(FOLDER / f"black.{extension}")


if __name__ == "__main__":
    write_images()
    write_arrays()
    write_archives()
    write_weights()
    write_other_images()
