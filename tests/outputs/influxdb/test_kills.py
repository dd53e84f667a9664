import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.delivery import Rig
from tests.support.program import eventually, parse
from tests.support.servers.influxdb import InfluxDB

pytestmark = pytest.mark.server


def test_no_spooled_point_is_lost_or_altered_by_100_kills(tmp_path):
    chance = random.Random(3)
    journal = tmp_path / "journal"
    journal.touch()
    with InfluxDB(tmp_path / "influxdb") as server:
        database = server.new_database()
        with subprocess.Popen(
            [sys.executable, "-m", "tests.outputs.influxdb.fork_daemons", tmp_path, server.url, database.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=Path(__file__).parents[3],
        ) as starter:
            pid = None
            try:
                for run in range(100):
                    size = journal.stat().st_size
                    if not pid:
                        print(run, file=starter.stdin, flush=True)
                        pid = int(starter.stdout.readline())
                    eventually(lambda size=size: journal.stat().st_size > size, "a spooled round")
                    time.sleep(chance.uniform(0, 0.25))
                    if chance.random() < 0.75:
                        os.kill(pid, signal.SIGKILL)
                        pid = None
                    else:
                        server.kill()
                        server.start()
            finally:
                if pid:
                    os.kill(pid, signal.SIGKILL)
        rig = Rig(tmp_path / "state", server.url, database=database.name)
        assert rig.status.stored, "the daemons sent nothing, so no kill fell into a write"
        eventually(lambda: rig.once() and not rig.files(), "an empty spool")
        rows = database.query("SELECT * FROM probe")
    stored = {row["value"]: (row["source"], row["time"]) for row in rows}
    # A kill can cut the journal's own last line.
    whole = [text for text in journal.read_text().split("\n") if text.count(" ") == 2 and len(text.split()[2]) == 19]
    spooled = {point.fields["value"]: (point.tags["source"], point.time) for point in parse(whole)}
    assert len(spooled) >= 2500
    assert spooled.items() <= stored.items()
    # Nor did anything else arrive: each point's time and tag follow from its value.
    assert len({stamp - value * 10**6 for value, (_, stamp) in stored.items()}) == 1
    assert all(source == f"s{value % 7}" for value, (source, _) in stored.items())
    assert (len(rows), rig.status.damaged, rig.status.refused) == (len(stored), 0, 0)
