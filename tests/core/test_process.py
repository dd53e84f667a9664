import os
import signal

import psutil
import pytest

from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, Stuck, Timeout
from exporter.core.process import NotInstalled
from tests.support.program import eventually


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def shell(context, script, **options):
    return context.children.start("probe", ["sh", "-c", script], **options)


def test_output_and_status_come_back(context):
    done = context.children.run("probe", ["sh", "-c", "echo out; echo err >&2; exit 3"], Deadline(30))
    assert done == (3, b"out\n", b"err\n")


def test_a_flood_on_stderr_does_not_block_stdout(context):
    done = context.children.run("probe", ["sh", "-c", "head -c 1000000 /dev/zero >&2; echo out"], Deadline(30))
    assert (done.stdout, len(done.stderr)) == (b"out\n", 65536)


def test_a_child_and_grandchild_that_ignore_term_are_killed(context):
    with shell(context, "trap '' TERM; sleep 600 & echo $!; wait") as child:
        grandchild = int(child.read_line(Deadline(30)))
        with pytest.raises(Timeout, match=r"probe did not answer within 0\.1 s"):
            child.finish(Deadline(0.1))
    eventually(lambda: gone(child.pid) and gone(grandchild))


def test_a_grandchild_that_holds_the_pipe_does_not_hold_us(context):
    done = context.children.run("probe", ["sh", "-c", "sleep 600 & echo $!"], Deadline(100))
    assert done.status == 0
    eventually(lambda: gone(int(done.stdout)))


def test_a_child_that_closes_its_output_and_stays_meets_the_deadline(context):
    with pytest.raises(Timeout):
        context.children.run("probe", ["sh", "-c", "exec >&- 2>&-; sleep 600"], Deadline(0.3))


def test_endless_output_is_refused(context):
    with pytest.raises(Failure, match="printed more than 100,000 bytes"):
        context.children.run("probe", ["yes"], Deadline(30), limit=100_000)


def test_a_worker_is_asked_line_by_line(context):
    with shell(context, 'read a; echo "$a"; echo second; printf cut', stdin=True) as child:
        child.send(b"first\n", Deadline(30))
        assert [child.read_line(Deadline(30)) for _ in range(3)] == [b"first", b"second", None]


def test_a_worker_that_does_not_read_meets_the_deadline(context):
    with shell(context, "sleep 600", stdin=True) as child, pytest.raises(Timeout):
        child.send(bytes(10**7), Deadline(0.2))


def test_a_missing_program_is_named(context):
    with pytest.raises(NotInstalled, match="/no/such/program was not found"):
        context.children.run("probe", ["/no/such/program"], Deadline(30))


def test_no_second_child_starts_while_one_cannot_be_killed_even_in_a_later_run(context, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(os, "killpg", lambda *_: None)  # as for a process that waits in the kernel
        with shell(context, "exec sleep 600") as child:
            pass
    try:
        later = Context.open(context.state.folder, once=True)
        for run in (context, later):
            with pytest.raises(Stuck, match=f"process {child.pid} cannot be killed"):
                run.children.run("probe", ["true"], Deadline(30))
        assert later.children.run("another", ["true"], Deadline(30)).status == 0
    finally:
        os.kill(child.pid, signal.SIGKILL)
    eventually(lambda: gone(child.pid))
    assert later.children.run("probe", ["true"], Deadline(30)).status == 0


def test_end_all_ends_every_child(context):
    with shell(context, "sleep 600") as first, shell(context, "trap '' TERM; sleep 600") as second:
        context.children.end_all()
        assert first.status(Deadline(30)) < 0
        assert second.status(Deadline(30)) < 0
