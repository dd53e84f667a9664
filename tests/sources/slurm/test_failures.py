"""Clients that are missing, hang or fail, and servers that are no slurmrestd."""

import json
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.sources.slurm.registry import open_source
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.source import SnapshotBuilder
from tests.support.program import one, parse, select
from tests.support.slurm.expected import has

CAPTURES = Path(__file__).with_name("testdata") / "captures"
ANSWER = f"""
case "${{0##*/}} $*" in
  squeue*) name=jobs;; sdiag*) name=diag;; *" node") name=nodes;; *" partition") name=partitions;;
  *" config") name=config;; *" licenses") name=licenses;; *) name=reservations;;
esac
cat {CAPTURES}/small-24.11-cli/$name.txt
"""
HANG = 'trap "" TERM; echo $$ >> "$0.pids"; exec sleep 600'


def clients(program, timeout="60s", **scripts):
    for name in ("scontrol", "squeue", "sdiag"):
        (path := program.folder / name).write_text(f"#!/bin/sh\n{scripts.get(name, ANSWER)}\n")
        path.chmod(0o755)
    program.configure(f'[slurm]\nbin_dir = "."\ntimeout = "{timeout}"\n')
    done = program.run("--once", "--stdout")
    return done, parse(done.stdout)


def test_hung_clients_end_with_the_timeout_and_give_no_counts(program):
    done, lines = clients(program, "2s", scontrol=HANG, squeue=HANG, sdiag=HANG)
    assert done.returncode == 1 and "scontrol show node did not answer within 2 s" in done.stderr
    assert {line.measurement for line in lines} == {"exporter_collector", "exporter_process"}
    pids = [pid for path in program.folder.glob("*.pids") for pid in path.read_text().split()]
    assert len(pids) == 7 and not [pid for pid in pids if Path("/proc", pid).exists()]


def test_a_squeue_that_ends_its_lines_with_crlf_is_read(program):
    done, lines = clients(program, squeue=f"sed 's/$/\\r/' {CAPTURES}/small-24.11-cli/jobs.txt")
    assert (done.returncode, done.stderr) == (0, "")
    assert one(lines, "ncpus_allocated", partition="all") == {"value": 64}


def test_a_scontrol_that_prints_nothing_gives_no_zeros(program):
    done, lines = clients(program, scontrol="true")
    assert done.returncode == 1 and "scontrol show node printed nothing" in done.stderr
    assert {line.measurement for line in lines} == {"exporter_collector", "exporter_process"}


def test_rows_before_a_clients_failure_are_not_counted(program):
    done, lines = clients(program, squeue=ANSWER + "echo 'slurm_load_jobs error: Socket timed out' >&2; exit 1")
    assert done.returncode == 1 and "squeue failed (slurm_load_jobs error: Socket timed out)" in done.stderr
    assert not select(lines, "jobs") + select(lines, "slurm_queue")


@pytest.mark.parametrize("squeue", [HANG, "exit 1"])
def test_without_the_jobs_every_node_is_kept_and_nothing_else(program, squeue):
    done, lines = clients(program, "5s", squeue=squeue)
    assert done.returncode == 1
    assert {line.measurement for line in lines} == {"slurm_node", "exporter_collector", "exporter_process"}
    assert len(select(lines, "slurm_node")) == 14
    has(one(lines, "slurm_node", node="c07"), in_service=0, reason="bad fan", reason_user=None)


@pytest.mark.parametrize("sdiag", [HANG, "echo denied >&2; exit 1"])
def test_an_extra_fails_on_its_own(program, sdiag):
    done, lines = clients(program, "5s", sdiag=sdiag)
    assert done.returncode == 0 and "slurm diag: sdiag" in done.stderr
    assert one(lines, "ncpus_allocated", partition="all") == {"value": 64}
    has(one(lines, "slurm_snapshot"), extras_failed=1)
    assert select(lines, "slurm_license") and not select(lines, "slurm_scheduler")


@pytest.mark.parametrize(
    ("keys", "status", "message"),
    [
        ('bin_dir = "nowhere"', 1, "squeue was not found: set bin_dir"),
        ('slurm_conf = "nowhere"', 1, "correct slurm_conf"),
        ('url = "http://localhost"', 2, 'slurm.url: is only for source = "rest"'),
        ('source = "rest"', 2, "slurm.url: missing"),
        ('source = "replay"', 2, "slurm.directory: missing"),
        ('groups = { all = ["a"] }', 2, "cannot be named 'all'"),
        ("groups = { cpu = [] }", 2, "slurm.groups.cpu: is empty"),
        ('groups = { cpu = "a" }', 2, "slurm.groups: must be"),
    ],
)
def test_a_wrong_setting_is_named(program, keys, status, message):
    program.configure(f"[slurm]\n{keys}\n")
    done = program.run("--once", "--stdout")
    assert done.returncode == status and message in done.stderr


@pytest.fixture
def rest(context):
    """Takes a snapshot from a server that answers each path as `reply` says."""

    def snapshot(reply, **settings):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, body = reply(self.path)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body)

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            try:
                url = f"http://127.0.0.1:{server.server_port}"
                slurm = SlurmSettings(source="rest", url=url, **settings)
                transport, parsers = open_source(slurm, context)
                with closing(transport), transport.ask(int(time.time()), Deadline(slurm.timeout)) as replies:
                    return SnapshotBuilder(replies, parsers).snapshot()
            finally:
                server.shutdown()

    return snapshot


@pytest.mark.parametrize("version", range(38, 46))
def test_the_api_version_is_found(rest, version):
    def reply(path):
        _, _, asked, query = path.split("/")
        file = CAPTURES / f"small-26.05-rest/{query.replace('conf', 'config')}.json"
        return (200, file.read_bytes()) if asked == f"v0.0.{version}" else (404, b"Unable to find requested URL")

    snapshot = rest(reply)
    assert (len(snapshot.nodes), snapshot.failures, bool(snapshot.controller)) == (14, {}, version == 45)


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (404, b"", "offers none of Slurm's API versions"),
        (200, b"<html>Log in</html>", "check that it comes from slurmrestd"),
        (200, b'{"nodes": [], "errors": [{"error": "Access denied"}]}', "Access denied"),
        (302, b"", "HTTP 302"),
        (401, b"Authentication failure", "check user and token"),
    ],
)
def test_only_a_real_reply_counts(rest, status, body, message):
    with pytest.raises(Failure, match=message):
        rest(lambda _: (status, body))


NO_DATABASE = {"description": "Slurmdb query failed", "error": "Connection refused", "source": "slurmdb_tres_get"}


def failing(query, errors, **parts):
    """Replies as Slurm 24.11's, with these errors and parts in that to `query`."""

    def reply(path):
        _, _, version, asked = path.split("/")
        if version != "v0.0.42":
            return 404, b""
        body = json.loads((CAPTURES / f"small-24.11-rest/{asked}.json").read_bytes())
        if asked != query:
            return 200, json.dumps(body).encode()
        return 500, json.dumps({k: v for k, v in (body | {"errors": errors} | parts).items() if v != "gone"}).encode()

    return reply


@pytest.mark.parametrize("query", ["nodes", "partitions", "jobs"])
def test_a_list_that_comes_with_an_error_of_slurmdbd_is_used(rest, tmp_path, query):
    snapshot = rest(failing(query, [NO_DATABASE]), token_command=("sh", "-c", f"echo >> {tmp_path}/runs; echo t"))
    assert (len(snapshot.nodes), len(snapshot.partitions), len(snapshot.jobs), snapshot.failures) == (14, 4, 14, {})
    assert snapshot.scheduler.stats["dbd_agent_queue_size"] == 0
    assert (tmp_path / "runs").read_text() == "\n"


@pytest.mark.parametrize("records", [[], None, {}, "gone"])
@pytest.mark.parametrize("query", ["nodes", "partitions", "jobs"])
def test_an_error_without_records_is_a_failure(rest, query, records):
    with pytest.raises(Failure, match=f"refused the {query} query .*Slurmdb query failed"):
        rest(failing(query, [NO_DATABASE], **{query: records}))


def test_a_list_that_comes_with_another_error_may_be_short_and_is_a_failure(rest):
    with pytest.raises(Failure, match="refused the jobs query"):
        rest(failing("jobs", [NO_DATABASE, {"error": "Unable to dump", "source": "dump"}]))


def test_a_failed_token_command_does_not_show_what_it_printed(rest):
    with pytest.raises(Failure, match="token_command gave no token") as failure:
        rest(lambda _: (200, b""), token_command=("echo", "hush", "hush"))
    assert "hush" not in str(failure.value)
