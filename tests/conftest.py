import signal

import pytest

from gputree.engine.devices import gpu_problem


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, rather than skip, if there is no GPU")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (problem := gpu_problem(0)):
        (pytest.fail if item.config.getoption("--require-gpu") else pytest.skip)(problem)


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """Under nohup or in a background job SIGINT is ignored, also by child processes, unless it is handled."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(autouse=True)
def standard_terminal(monkeypatch):
    """pandas and the command line's help lay out their text for the terminal's size."""
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "24")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def small_tiles(monkeypatch):
    """So that a few hundred rows make nodes of many tiles, of one, and small ones."""
    from gputree_kernels.cuda.backend import CudaBackend

    monkeypatch.setattr(CudaBackend, "tile_size", 32)
    monkeypatch.setattr(CudaBackend, "small_size", 12)
