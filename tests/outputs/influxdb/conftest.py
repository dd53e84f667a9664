import pytest

from exporter.outputs.influxdb import sender
from tests.outputs.influxdb.rig import Rig
from tests.support.standins.influx import FaultProxy
from tests.support.standins.site import Site


@pytest.fixture
def proxy(influxdb):
    with FaultProxy(influxdb) as made:
        yield made


@pytest.fixture
def rig(tmp_path, proxy, database):
    """Writes to the real InfluxDB, through the proxy."""
    made = Rig(tmp_path / "state", proxy.url, database=database.name)
    yield made
    made.close()


@pytest.fixture
def standin():
    with FaultProxy() as made:
        yield made


@pytest.fixture(params=["database", "bucket"])
def either(request, tmp_path, standin):
    """Writes to the stand-in, by each API."""
    made = Rig(tmp_path / "state", standin.url, **{request.param: "cluster"})
    yield made
    made.close()


@pytest.fixture
def quick_backoff(monkeypatch):
    monkeypatch.setattr(sender, "FIRST_BACKOFF_SECONDS", 0.02)
    monkeypatch.setattr(sender, "MAX_BACKOFF_SECONDS", 0.1)


@pytest.fixture
def room():
    """The config of a source for the real command."""
    site = Site(lambda request: (200, b"21.5"))
    yield f'[[room]]\nname = "hall"\nsource = "http"\nurl = "{site.url}"\n'
    site.close()
