"""The cluster `history` with a real slurmdbd, and the checks against its right answers."""

import json

import pytest

from tests.support.servers.slurm import CLUSTERS, RELEASES, Lab

ZURICH = {"TZ": "Europe/Zurich"}
OCTOBER = 1759269600, 1761951600  # in Zurich
LAST_END = 1761969600


def _table(block):
    head, *rows = (line.split() for line in block.splitlines() if line and not line.startswith("#"))
    return [
        {key: None if cell == "-" else float(cell) if at > 4 or key.endswith("_s") or key == "cpu_h" else cell
         for at, (key, cell) in enumerate(zip(head, row, strict=True))}
        for row in rows
    ]  # fmt: skip


JOBS, USAGE = map(_table, (CLUSTERS / "history.expected").read_text().split("\n\n"))
_FIELDS = {
    **{key: key for key in ("job", "user", "account", "submit", "wait", "eligible_wait", "cpus", "gpus")},
    "run": "run_time",
    "cpu%": "cpu_efficiency",
    "mem%": "memory_efficiency",
    "gpu%": "gpu_peak",
    "joules": "energy",
}


@pytest.fixture(scope="module", params=RELEASES)
def history(request):
    with Lab("history", release=request.param) as lab:
        lab.release = request.param
        yield lab


def config(lab, database=None, keys=""):
    return f"{database.config if database else ''}{lab.config}collect = false\n[accounting]\n{keys}\n"


def report(program, *options, env=ZURICH):
    """Its rows, by their names."""
    done = program.run("report", "--format", "json", *options, env=env)
    assert done.returncode == 0, done.stderr
    return {next(iter(row.values())): row for row in json.loads(done.stdout)}


def check_jobs(database, release):
    stored = [
        {key: row.get(field) for key, field in _FIELDS.items()}
        | {"raw_id": str(row["job_id"]), "state": row["state"].upper(), "end": row["time"] // 10**9}
        for row in database.query(f"SELECT * FROM slurm_job WHERE time < {LAST_END + 1}s")
    ]
    wanted = [job | {"gpu%": None} if release == "22.05" else job for job in JOBS]
    assert sorted(stored, key=_order) == sorted(wanted, key=_order)


def _order(job):
    return job["raw_id"], job["submit"]


def check_report(program):
    """By user, the rows of history.expected are added up. `science` and `root` have no use of their own."""
    own = [row for row in USAGE if row["user"]]
    for by in ("account", "user"):
        for zone, prefix in ((ZURICH, ""), ({"TZ": "UTC"}, "utc_")):
            rows = report(program, "--month", "2025-10", "--by", by, env=zone)
            assert rows.keys() == {row[by] for row in own}
            for name, row in rows.items():
                wanted = [sum(one[prefix + key] for one in own if one[by] == name) for key in ("cpu_s", "gpu_s")]
                assert [row["cpu_hours"] * 3600, row["gpu_hours"] * 3600] == pytest.approx(wanted, abs=0.01), name
                assert prefix or row["jobs"] == sum(one["ended"] for one in own if one[by] == name)
