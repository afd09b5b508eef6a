import pytest

was_taken = []  # for each random call of the running test


@pytest.fixture
def many_calls_reach_our_kernels():
    """The others only compare stock with itself."""
    was_taken.clear()
    yield
    assert sum(was_taken) >= 0.2 * len(was_taken) > 0
