import pytest


@pytest.fixture
def no_gpu(gpus):
    """The environment of a host with no driver, whatever this machine has."""
    from tests.support.standins.nvml import NO_DRIVER

    gpus.set_node(init=NO_DRIVER)
    return gpus.env
