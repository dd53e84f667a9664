"""Runs `cluster-exporter job`."""

import json

UTC = {"TZ": "UTC"}


def text(program, job, *options, env=UTC):
    done = program.run("job", job, *options, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def rows(program, job, env=UTC):
    done = program.run("job", job, "--format", "json", env=env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def words(page):
    """With single spaces, so that a table's row can be looked for."""
    return " ".join(page.split())
