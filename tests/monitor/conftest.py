import os

import pytest


@pytest.fixture(autouse=True)
def _own_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("RESOURCE_MONITOR_", "GPU_MONITOR_", "SAMPLE_", "SHARD_")):
            monkeypatch.delenv(name)


@pytest.fixture
def no_gpu(gpus):
    """The environment of a host with no driver, whatever this machine has."""
    from tests.standins.nvml import NO_DRIVER

    gpus.set_node(init=NO_DRIVER)
    return gpus.env
