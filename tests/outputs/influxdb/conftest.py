import pytest

from exporter.outputs.influxdb import sender
from tests.support.delivery import Rig, proxy, rig, standin
from tests.support.standins.site import Site

__all__ = ["proxy", "rig", "standin"]  # fixtures


@pytest.fixture(params=["database", "bucket"])
def each_api(request, tmp_path, standin):
    """Writes to the stand-in, by each API."""
    made = Rig(tmp_path / "state", standin.url, **{request.param: "cluster"})
    yield made
    made.close()


@pytest.fixture
def quick_backoff(monkeypatch):
    monkeypatch.setattr(sender, "FIRST_BACKOFF_SECONDS", 0.02)
    monkeypatch.setattr(sender, "MAX_BACKOFF_SECONDS", 0.1)


@pytest.fixture
def room_config():
    """The config of a source for the real command."""
    site = Site(lambda request: (200, b"21.5"))
    yield f'[[room]]\nname = "hall"\nsource = "http"\nurl = "{site.url}"\n'
    site.close()
