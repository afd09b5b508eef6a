"""Every family's naive versions of its operators, under the operators' names."""

from tests.edges.definitions import *  # noqa: F403
from tests.index.definitions import *  # noqa: F403
from tests.permute.definitions import *  # noqa: F403
from tests.pool.definitions import *  # noqa: F403
