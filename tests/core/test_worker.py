import json
import sys

import pytest

from exporter.core.deadline import Deadline
from exporter.core.worker import WorkerError, read_reply, request_exit, send_request, stream_replies


@pytest.fixture
def start(context):
    def run(code):
        script = f"import os, sys\nfrom exporter.core.worker_channel import Channel\nchannel = Channel()\n{code}"
        return context.children.start("probe", [sys.executable, "-c", script], stdin=True)

    return run


def test_what_a_library_prints_does_not_corrupt_the_replies(start):
    code = "for n in channel.requests(): os.write(1, b'{warning'); channel.reply([n]); channel.reply(b'[0]')"
    with start(code) as worker:
        assert list(stream_replies(worker, 7, Deadline(30))) == [[7], [0]]


def test_an_error_reply_does_not_end_the_worker(start):
    with start("for n in channel.requests(): channel.reply(n) if n else channel.fail(9, 'two\\nlines')") as worker:
        for request in (0, 1):
            send_request(worker, request, Deadline(30))
        with pytest.raises(WorkerError, match=r"^two lines$") as raised:
            read_reply(worker, Deadline(30))
        assert (raised.value.code, json.loads(read_reply(worker, Deadline(30)))) == (9, 1)
        request_exit(worker, Deadline(30))
        assert worker.status(Deadline(30)) == 0


def test_a_crash_is_not_taken_for_the_end_of_the_replies(start):
    with start("channel.reply(1); raise KeyError('gone')") as worker:
        replies = stream_replies(worker, None, Deadline(30))
        assert next(replies) == 1
        with pytest.raises(WorkerError, match=r"probe ended with status 1 \(KeyError: 'gone'\)"):
            next(replies)


def test_an_exit_without_the_expected_reply_is_an_error(start):
    with start("") as worker, pytest.raises(WorkerError, match="probe ended with status 0"):
        read_reply(worker, Deadline(30))
