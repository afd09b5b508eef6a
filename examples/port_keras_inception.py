"""Ports a small Keras Inception block to PyTorch, with its weights, and compares the outputs.

Needs tensorflow-cpu. On an even size the stride-2 SAME pooling pads only the bottom and the right,
which stock PyTorch pooling cannot express.
"""

import keras
import numpy as np
import torch
from torch import Tensor

from torch_ops import tf

CHANNELS = 8
# For each convolution: input channels, filters and kernel size.
CONVOLUTIONS = {
    "single": (CHANNELS, 6, 1),
    "reduce": (CHANNELS, 4, 1),
    "wide": (4, 6, 3),
    "project": (CHANNELS, 4, 1),
}


def keras_block() -> keras.Model:
    def conv(name: str, x: keras.KerasTensor) -> keras.KerasTensor:
        _, filters, kernel = CONVOLUTIONS[name]
        layer = keras.layers.Conv2D(
            filters, kernel, padding="same", activation="relu", bias_initializer="normal", name=name
        )
        return layer(x)

    images = keras.Input((None, None, CHANNELS))
    x = keras.layers.MaxPooling2D(3, 2, "same")(images)
    pooled = keras.layers.AveragePooling2D(3, 1, "same")(x)
    branches = [conv("single", x), conv("wide", conv("reduce", x)), conv("project", pooled)]
    mixed = keras.layers.concatenate(branches)
    return keras.Model(images, keras.layers.AveragePooling2D(3, 2, "same")(mixed))


class Block(torch.nn.Module):
    """The same block, line by line. Its tensors are NHWC too."""

    def __init__(self) -> None:
        super().__init__()
        self.convs = torch.nn.ModuleDict(
            {name: torch.nn.Conv2d(*sizes, padding="same") for name, sizes in CONVOLUTIONS.items()}
        )

    def conv(self, name: str, x: Tensor) -> Tensor:
        return self.convs[name](x.movedim(3, 1)).movedim(1, 3).relu()

    def forward(self, images: Tensor) -> Tensor:
        conv = self.conv
        x = tf.max_pool2d(images, 3, 2, "SAME")
        pooled = tf.avg_pool2d(x, 3, 1, "SAME")
        branches = [conv("single", x), conv("wide", conv("reduce", x)), conv("project", pooled)]
        mixed = torch.cat(branches, dim=3)
        return tf.avg_pool2d(mixed, 3, 2, "SAME")

    def load_keras_weights(self, model: keras.Model) -> None:
        for name, conv in self.convs.items():
            kernel, bias = map(torch.from_numpy, model.get_layer(name).get_weights())
            # Keras keeps (height, width, in, out), and PyTorch (out, in, height, width).
            conv.load_state_dict({"weight": kernel.permute(3, 2, 0, 1), "bias": bias})


def main() -> None:
    keras.utils.set_random_seed(0)
    original, port = keras_block(), Block()
    port.load_keras_weights(original)

    for size in (32, 35):
        images = np.random.default_rng(size).standard_normal((2, size, size, CHANNELS), np.float32)
        expected = torch.from_numpy(keras.ops.convert_to_numpy(original(images)))
        actual = port(torch.from_numpy(images))
        torch.testing.assert_close(actual, expected)
        print(f"{size}x{size}: matches Keras to {(actual - expected).abs().max():.1e}")


if __name__ == "__main__":
    main()
