import re
import tomllib

import pytest

from tools import generated
from tools.metrics_reference import by_area

FILES = generated.files()


@pytest.mark.parametrize("name", FILES)
def test_a_generated_file_is_current(name):
    assert (generated.ROOT / name).read_text(encoding="utf-8") == FILES[name], "run `make generate`"


def test_each_key_in_the_reference_is_toml_once_its_mark_is_removed():
    table = tomllib.loads(re.sub(r"^# ", "", FILES["config/reference.toml"], flags=re.M))
    assert {"interval", "influxdb", "slurm", "gpu", "room"} <= set(table)


def test_each_measurement_is_declared_once_and_explained():
    measurements = [measurement for area in by_area().values() for measurement in area]
    assert len({measurement.name for measurement in measurements}) == len(measurements)
    for one in measurements:
        assert all([one.meaning, *one.tags.values(), *(field.meaning for field in one.fields.values())]), one.name
