"""Runs the installed command as a user would, and reads line protocol without the exporter's own code."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pytest

COMMAND = str(Path(sys.executable).with_name("cluster-exporter"))

_WORD = r"(?:\\[, =]|[^, =])+"
_FIELD = r'(\w+)=("(?:\\.|[^"\\])*"|[^, ]+)'
_LINE = re.compile(rf"(\w+)((?:,\w+={_WORD})*) ((?:{_FIELD},?)+) (?P<time>\d+)")


class Line(NamedTuple):
    measurement: str
    tags: dict
    fields: dict
    time: int


def _value(text):
    if text.startswith('"'):
        return re.sub(r"\\(.)", r"\1", text[1:-1])
    if text in ("true", "false"):
        return text == "true"
    return int(text[:-1]) if text.endswith("i") else float(text)


def parse(lines):
    """Line protocol, as text or as a list of lines."""
    parsed = []
    for line in lines.split("\n")[:-1] if isinstance(lines, str) else lines:
        match = _LINE.fullmatch(line)
        assert match, f"not line protocol: {line!r}"
        tags = {key: re.sub(r"\\([, =])", r"\1", value) for key, value in re.findall(rf",(\w+)=({_WORD})", match[2])}
        fields = {key: _value(value) for key, value in re.findall(_FIELD, match[3])}
        parsed.append(Line(match[1], tags, fields, int(match["time"])))
    return parsed


def select(lines, measurement, **tags):
    return [line for line in lines if line.measurement == measurement and tags.items() <= line.tags.items()]


def one(lines, measurement, **tags):
    """The fields of the only such line."""
    found = select(lines, measurement, **tags)
    assert len(found) == 1, f"{len(found)} lines of {measurement} {tags}"
    return found[0].fields


def eventually(condition, what="the condition", seconds=60):
    """Wait for a true value and return it. The limit only ends a test that has failed."""
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


class Running:
    def __init__(self, popen, out, err):
        self.popen, self.pid, self._out, self._err = popen, popen.pid, out, err

    @property
    def stdout(self):
        """Its whole lines so far."""
        data = self._out.read_bytes()
        return data[: data.rfind(b"\n") + 1].decode()

    @property
    def stderr(self):
        return self._err.read_text()

    def stop(self, number=signal.SIGTERM):
        self.popen.send_signal(number)
        return self.popen.wait(30)


class Program:
    def __init__(self, folder):
        self.folder = folder
        self.state_dir = folder / "state"
        self._started = []

    def configure(self, text):
        """Write the config that later runs use."""
        path = self.folder / "config.toml"
        path.write_text(text)
        return path

    def _options(self, env):
        config = self.folder / "config.toml"
        named = {"CLUSTER_EXPORTER_CONFIG": str(config)} if config.exists() else {}
        return {"env": os.environ | named | {key: str(value) for key, value in (env or {}).items()}, "cwd": self.folder}

    def run(self, *args, env=None, input="", timeout=120):
        done = subprocess.run(
            [COMMAND, *map(str, args)],
            capture_output=True,
            text=True,
            input=input,
            timeout=timeout,
            **self._options(env),
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def start(self, *args, env=None):
        out, err = (self.folder / f"{name}-{len(self._started)}.log" for name in ("stdout", "stderr"))
        with out.open("wb") as stdout, err.open("wb") as stderr:
            popen = subprocess.Popen(
                [COMMAND, *map(str, args)], stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, **self._options(env)
            )
        self._started.append(popen)
        return Running(popen, out, err)

    def close(self):
        for popen in self._started:
            popen.terminate()
            try:
                popen.wait(10)
            except subprocess.TimeoutExpired:
                popen.kill()
                popen.wait()


@pytest.fixture
def program(tmp_path):
    made = Program(tmp_path)
    yield made
    made.close()
