from functools import partial

import pytest
import torch


@pytest.fixture
def tensor(device):
    return partial(torch.tensor, device=device)
