"""Which pools accelerate() takes on the CPU: those of networks, and none that it would slow."""

import pytest
import torch
import torch.nn.functional as F

from tests.support.helpers import channels_last, contiguous
from torch_ops._explain.trial import trial

TAKEN, SLOWER = "", "stock is as fast here"
IMAGES, VOLUMES, LINES = (2, 64, 60, 60), (2, 32, 16, 28, 28), (8, 32, 3000)


@pytest.mark.parametrize(
    ("pool", "shape", "layout", "arguments", "reason"),
    [
        (F.max_pool2d, IMAGES, contiguous, (3, 2, 1), TAKEN),
        (F.max_pool2d, IMAGES, channels_last, (2,), TAKEN),
        (F.max_pool2d, IMAGES, contiguous, ((3, 25), 1), TAKEN),
        (F.max_pool3d, VOLUMES, contiguous, ((1, 3, 3), (1, 2, 2), (0, 1, 1)), TAKEN),
        (F.avg_pool2d, IMAGES, contiguous, (10,), TAKEN),
        (F.avg_pool2d, IMAGES, contiguous, (1, 2), TAKEN),
        (F.adaptive_avg_pool2d, (4, 1000, 13, 13), contiguous, (1,), TAKEN),
        (F.avg_pool2d, IMAGES, contiguous, ((60, 1),), TAKEN),
        (F.avg_pool1d, LINES, contiguous, (25, 1), TAKEN),
        (F.adaptive_avg_pool2d, IMAGES, channels_last, (7,), TAKEN),
        (F.adaptive_avg_pool2d, IMAGES, contiguous, ((60, 1),), TAKEN),
        (F.avg_pool2d, IMAGES, contiguous, ((2, 20),), SLOWER),
        (F.avg_pool2d, IMAGES, contiguous, (3, 6), SLOWER),
        (F.avg_pool2d, IMAGES, contiguous, (4, 4, 2), SLOWER),
        (F.avg_pool1d, LINES, contiguous, (8,), SLOWER),
        (F.adaptive_avg_pool1d, LINES, contiguous, (200,), SLOWER),
        (F.adaptive_max_pool2d, IMAGES, channels_last, ((2, 59),), SLOWER),
        (F.adaptive_max_pool3d, VOLUMES, channels_last, ((3, 1, 1),), SLOWER),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_a_pool_is_routed_by_its_windows(pool, shape, layout, arguments, reason):
    x = layout(torch.zeros(shape))
    with trial("usual") as calls:
        pool(x, *arguments)
    assert {call.reason for call in calls} == {reason}
