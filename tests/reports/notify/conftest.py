"""`notify` in this process, on a real InfluxDB and mail server, with a clock and a Slurm that the test sets."""

import json
from types import SimpleNamespace

import click
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from exporter.cli.notify import command
from exporter.collectors.gpu_jobs.measurements import JOB
from exporter.core.errors import ConfigError, Failure
from exporter.core.points import encode
from exporter.sources.slurm.job.records import Found, JobRun
from tests.collectors.gpu_jobs.scene import T0
from tests.tools.grafana.slurmdbd import run

HOUR = 3600
BUSY = {"state": "busy"}


class Slurm:
    def __init__(self):
        self.jobs, self.down = {}, False

    def listed(self, jobs, deadline):
        if jobs and self.down:
            raise Failure("squeue failed")
        return [job for label, job in self.jobs.items() if label in jobs or label.partition("_")[0] in jobs]

    def find(self, job, deadline):
        if job not in self.jobs:
            raise Failure("no such job")
        return Found([self.jobs[job]], [])


@click.group()
@click.option("--demo", is_flag=True)
def _root(demo):
    pass


_root.add_command(command)


class Site:
    """All jobs start at T0. It is five hours later."""

    def __init__(self, database, smtp, folder):
        self.database, self.smtp, self.folder = database, smtp, folder
        self.now, self.slurm = T0 + 5 * HOUR, Slurm()
        self.configure()

    def configure(self, keys="", mail='domain = "example.org"\nadmins = ["admin@example.org"]\n', server=None):
        section = "" if mail is None else (self.smtp.config if server is None else server) + mail
        (self.folder / "config.toml").write_text(f"{self.database.config}[notify]\n{keys}\n{section}")

    def script(self, text, name="script"):
        path = self.folder / name
        path.write_text(f"#!/bin/sh\ncd {self.folder}\n{text}\n")
        path.chmod(0o755)
        return path

    def command(self):
        """The key for a command that keeps its input for `commanded`."""
        return f'command = ["{self.script("cat >> input", "command")}"]\n'

    @property
    def commanded(self):
        path = self.folder / "input"
        return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []

    def job(self, label="1", owner="user1 physics gpu", *, comment="", **changes):
        made = replace(run(label, owner, "running", (0, None)), **{"start": T0, "node_list": "g1"} | changes)
        self.slurm.jobs[label] = JobRun(made, comment=comment)

    def read(self, *gpus, job="1", node=None, view="node", age=30, held=None):
        """Each GPU is its hours of idleness, or fields."""
        points = []
        for idx, gpu in enumerate(gpus):
            fields = gpu if isinstance(gpu, dict) else {"idle_for": gpu * HOUR}
            usual = {"state": "idle", "samples": 60, "job": job, "job_start": T0, "job_gpus": held or len(gpus)}
            points.append(JOB.point(self.now - age, node or f"g{job}", str(idx), view, **usual | fields))
        self.database.write(encode(points))

    def idle_job(self, label="1", owner="user1 physics gpu", hours=3, **changes):
        self.job(label, owner, **changes)
        self.read(hours, job=label)

    def notify(self, *options):
        result = CliRunner().invoke(_root, ["notify", "--config", str(self.folder / "config.toml"), *options])
        if isinstance(failure := result.exception, Failure):
            return SimpleNamespace(status=2 if isinstance(failure, ConfigError) else 1, out="", err=str(failure))
        if result.exception and not isinstance(result.exception, SystemExit):
            raise result.exception
        return SimpleNamespace(status=result.exit_code, out=result.stdout, err=result.stderr)

    def send(self, *options, status=0):
        """The subjects of the new mails."""
        before, self.last = len(self.smtp.mails), self.notify("--send", *options)
        assert self.last.status == status, self.last
        return [mail["Subject"] for mail in self.smtp.mails[before:]]

    def explain(self, job="1"):
        done = self.notify("--explain", job)
        assert done.status == 0, done
        return done.out

    @property
    def text(self):
        """Of the last mail, with single spaces."""
        return " ".join(self.smtp.mails[-1].get_content().split())


@pytest.fixture
def site(database, smtp, tmp_path, monkeypatch):
    made = Site(database, smtp, tmp_path)
    monkeypatch.setattr("exporter.cli.notify.time", SimpleNamespace(time=lambda: made.now))
    monkeypatch.setattr("exporter.cli.site._slurm_jobs", lambda _: made.slurm)
    return made
