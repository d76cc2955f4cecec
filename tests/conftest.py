import signal

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from sklearn.datasets import make_classification

from tests.devices import cuda

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell has its background jobs ignore Ctrl-C, on which some tests wait.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    for item in items:
        if "cupy" in item.fixturenames:
            item.add_marker(pytest.mark.gpu)


@pytest.fixture
def cupy():
    """Real CuPy where a GPU works, and otherwise the emulator."""
    with cuda() as module:
        yield module


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device_name(request):
    if request.param == "cuda":
        request.getfixturevalue("cupy")
    return request.param


@pytest.fixture(scope="session")
def noisy_table():
    """Training rows with 30% of their labels flipped, and clean test rows."""
    X, y = make_classification(3000, 10, n_informative=4, class_sep=1.5, flip_y=0, random_state=0)
    flipped = np.random.RandomState(0).rand(1500) < 0.3
    return X[:1500], np.where(flipped, 1 - y[:1500], y[:1500]), X[1500:], y[1500:]
