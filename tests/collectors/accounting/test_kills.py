"""Kills of the daemon and of `import`, each while it has work left."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.program import Program, eventually
from tests.support.servers.slurm import Lab
from tests.support.slurm.history import config

START, HOURS, LANES = 1740787200, 160, 4  # from 2025-03-01
# Every ten minutes, three jobs end in one second. They began 25 minutes before.
JOBS = {id: START + 1500 + 600 * (id // 3) for id in range(3, 18 * HOURS - 9)}


@pytest.fixture(scope="module")
def lab():
    with Lab("history") as made:
        made.dbd.add_jobs(
            "\n".join(
                f"{id} daemon physics COMPLETED {time.strftime('%FT%TZ', time.gmtime(end - 1500))} 0 25m c01 "
                "cpu=2,mem=1G\n  0 0 1m c01 1 10m 1M 1M\n  1 1m 24m c01 1 20m 1M 1M"
                for id, end in JOBS.items()
            )
        )
        yield made


def lane(number, lab, database, folder, kills, hours):
    """Each life gets as far as a first change of its state, and is killed a moment later."""
    folder.mkdir()
    program, chance, importing = Program(folder), random.Random(number), number % 2
    keys = 'since = "2025-03-01"\ninterval = "1s"\nfair_share = false\n'
    until = time.strftime("%F %H:%M", time.gmtime(START + 3600 * hours))
    words = ["import", "--since", "2025-03-01", "--until", until] * importing
    state = program.state_dir / ("import.json" if importing else "accounting.json")
    program.configure(f'state_dir = "{program.state_dir}"\n' + config(lab, database, keys + 'timeout = "4s"'))
    try:
        for _ in range(kills // LANES):
            before, running = state.exists() and state.read_bytes(), program.start(*words)
            eventually(lambda before=before: state.exists() and state.read_bytes() != before, seconds=120)
            time.sleep(chance.uniform(0, 0.2 if importing else 1))
            assert running.stop(signal.SIGKILL) == -signal.SIGKILL, running.stderr
        program.configure(f'state_dir = "{program.state_dir}"\n' + config(lab, database, keys + 'timeout = "20s"'))
        while not database.query(f"SELECT * FROM slurm_accounting WHERE time = {START + 3600 * (hours - 1)}s") or words:
            done = program.run(*words or ["--once"])
            assert done.returncode == 0 and ("An earlier run had stored" in done.stdout) == bool(words), done.stderr
            words = []
    finally:
        program.close()


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("kills", "hours"), [(20, 40), pytest.param(100, HOURS, marks=pytest.mark.releases)])
def test_every_job_is_stored_once(lab, influxdb, tmp_path, kills, hours):
    jobs = {id: end for id, end in JOBS.items() if end < START + 3600 * hours}
    databases = [influxdb.new_database() for _ in range(LANES)]
    with ThreadPoolExecutor(LANES) as pool:
        list(pool.map(lambda at: lane(at, lab, databases[at], tmp_path / str(at), kills, hours), range(LANES)))
    until = f"time < {START + 3600 * hours}s"
    for database in databases:
        stored = database.query(f"SELECT job_id, cpu_time FROM slurm_job WHERE {until}")
        assert [(row["job_id"], row["time"] // 10**9, row["cpu_time"]) for row in stored] == [
            (id, end, 1800) for id, end in jobs.items()
        ]
        (usage,) = database.query(f"SELECT sum(cpu_seconds) FROM slurm_usage WHERE {until}")
        assert usage["sum"] == sum(2 * min(max(START + 3600 * hours - (end - 1500), 0), 1500) for end in JOBS.values())
        assert len(database.query(f"SELECT * FROM slurm_accounting WHERE {until}")) == hours
