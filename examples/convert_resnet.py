"""Converts a pretrained ResNet-18, classifies a photo, and measures what changed.

Needs timm, scikit-learn and pillow, and downloads the weights on the first run. The photo is
china.jpg, which scikit-learn credits to danielbuechele on Flickr, under CC BY 2.0.
"""

import argparse
import copy
import statistics
import time

import timm
import torch
from PIL import Image
from sklearn.datasets import load_sample_image

import torch_ops


def bytes_saved_for_backward(model: torch.nn.Module, images: torch.Tensor) -> int:
    """Counts each storage once, and leaves out the weights."""
    saved = {}

    def record(tensor: torch.Tensor) -> torch.Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(record, lambda tensor: tensor):
        model(images)
    weights = {tensor.untyped_storage().data_ptr() for tensor in model.state_dict().values()}
    return sum(size for address, size in saved.items() if address not in weights)


@torch.inference_mode()
def median_seconds(
    models: dict[str, torch.nn.Module], images: torch.Tensor, repeats: int
) -> dict[str, float]:
    """The models take turns, so that a change in the machine's load affects them alike."""
    seconds: dict[str, list[float]] = {name: [] for name in models}
    for _ in range(repeats):
        for name, model in models.items():
            start = time.perf_counter()
            model(images)
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=50, help="timed runs of each model")
    repeats = parser.parse_args().repeats

    stock = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    converted = torch_ops.convert(copy.deepcopy(stock))

    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(stock))
    images = prepare(Image.fromarray(load_sample_image("china.jpg"))).unsqueeze(0)
    with torch.inference_mode():
        logits, stock_logits = converted(images)[0], stock(images)[0]
    label = timm.data.ImageNetInfo().index_to_description(int(logits.argmax()))
    print(f"china.jpg: {label} ({logits.softmax(0).max():.0%})")
    print(f"largest difference in logits: {(logits - stock_logits).abs().max():g}")

    models = {"stock": stock, "converted": converted}
    for name, seconds in median_seconds(models, images, repeats).items():
        saved = bytes_saved_for_backward(models[name], images)
        print(f"{name:>9}: {seconds * 1e3:6.2f} ms, {saved / 2**20:5.2f} MiB saved for backward")


if __name__ == "__main__":
    main()
