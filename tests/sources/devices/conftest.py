import itertools
import time

import pytest

from exporter.core.context import Context
from exporter.core.errors import Failure
from exporter.core.points import encode
from exporter.sources.devices.settings import GpuSettings
from tests.support.program import parse
from tests.support.standins.collectors import build, one_round


@pytest.fixture
def collect(gpus, tmp_path, monkeypatch):
    """One round as under cron: nothing is kept but the state folder. A failure of the source is in `.failure`."""

    stamps = itertools.count(int(time.time()), 60)

    def run(source, seconds=60, stamp=None):
        gpus.activate(monkeypatch)
        context = Context.open(tmp_path / "state", once=True)
        task = build("gpu", GpuSettings(source=source, node_name="n1"), context)
        points, run.failure = [], None
        try:
            for point in one_round(task.collector, stamp or next(stamps), seconds):
                points.append(point)
        except Failure as failure:
            run.failure = str(failure)
        task.collector.close()
        return parse(encode(points))

    return run
