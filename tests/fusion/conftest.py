import pytest

from torch_ops._fusion import messages, pools


@pytest.fixture(autouse=True)
def fuses_at_any_size(request, monkeypatch):
    if not request.node.get_closest_marker("usual_sizes"):
        for device in ("cpu", "cuda"):
            monkeypatch.setitem(messages.FEWEST_ELEMENTS, device, 0)
            monkeypatch.setitem(pools.FEWEST_ELEMENTS, device, 0)
