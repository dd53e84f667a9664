"""Forks a real daemon for each line on stdin, so that a hundred starts do not each pay for the imports.

Each point's value is its serial number. A line goes into the journal once it is spooled.
"""

import itertools
import os
import signal
import sys
import time
from pathlib import Path

from exporter.agent.config import Config
from exporter.agent.daemon import Daemon
from exporter.core import scheduler  # noqa: F401  # the daemon would import it after each fork
from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.outputs.influxdb import sender
from exporter.outputs.influxdb.output import InfluxOutput
from exporter.outputs.influxdb.spool import spool
from exporter.sources.influxdb.settings import InfluxSettings, SpoolSettings
from tests.support.delivery import EPOCH
from tests.support.standins.collectors import PROBE, Scripted


def serve(folder, url, database, run):
    serials = itertools.count(run * 10**6)
    journal = os.open(folder / "journal", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    write_lines = InfluxOutput.write_lines

    def write_and_log(output, lines):
        write_lines(output, lines)
        os.write(journal, "".join(f"{line}\n" for line in lines if line.startswith("probe")).encode())

    def collect(round):
        return [PROBE.point(EPOCH - 10**6 + n / 1000, f"s{n % 7}", value=n) for n in itertools.islice(serials, 25)]

    InfluxOutput.write_lines = write_and_log
    sender.FIRST_BACKOFF_SECONDS = sender.MAX_BACKOFF_SECONDS = 0.05
    spool._MERGE_FROM_FILES = 4  # so that kills fall into merges too
    config = Config(
        state_dir=folder / "state", influxdb=InfluxSettings(url=url, database=database), spool=SpoolSettings(min_free=0)
    )
    tasks = [Task("probe", Scripted(collect), 0.02, 30, reports_health=False)]
    Daemon(config, Context.open(config.state_dir, once=False), lambda *_: tasks).start()
    time.sleep(120)


if __name__ == "__main__":
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for number in sys.stdin:
        if not (pid := os.fork()):
            try:
                serve(Path(sys.argv[1]), sys.argv[2], sys.argv[3], int(number))
            finally:
                os._exit(1)
        print(pid, flush=True)
