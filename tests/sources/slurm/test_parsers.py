"""Properties of the parsers."""

import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.core.errors import Failure
from exporter.sources.slurm.capture.aliases import Aliases
from exporter.sources.slurm.capture.anonymize_cli import anonymize
from exporter.sources.slurm.capture.anonymize_rest import anonymize as anonymize_json
from exporter.sources.slurm.cli import scontrol, squeue
from exporter.sources.slurm.cli.parsers import cli_parsers
from exporter.sources.slurm.cli.squeue_format import MarkedFormat
from exporter.sources.slurm.formats import task_count
from exporter.sources.slurm.gres import node_gpus
from exporter.sources.slurm.rest.parsers import rest_parsers
from exporter.sources.slurm.rest.records import Wrapped, number
from tests.support.slurm.replies import job, node

CAPTURES = Path(__file__).with_name("testdata") / "captures"
LINE = st.text(st.sampled_from('ab1 =,|:[]@()é"\\'), max_size=20) | st.sampled_from(["State=DOWN", "x CPUAlloc=9"])
SPANS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30), st.integers(1, 4)), min_size=1, max_size=6)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | LINE,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["set", "number"]), inner),
    max_leaves=3,
)


@given(SPANS, st.sampled_from(["", "%3"]))
def test_an_array_expression_counts_as_its_tasks(spans, limit):
    parts, tasks, low = [], 0, 0
    for gap, more, step in spans:
        low += gap + 1
        parts.append(f"{low}-{low + more * step}{f':{step}' * (step > 1)}" if more else str(low))
        tasks, low = tasks + more + 1, low + more * step
    assert task_count(",".join(parts) + limit) == tasks


@given(
    st.dictionaries(
        st.sampled_from(["a100", "1g.10gb", "h100_2g.20gb", "rtx-2080"]), st.lists(st.booleans(), min_size=1)
    )
)
def test_gres_strings_give_back_their_gpus(cards):
    held, configured, in_use, first = set(), [], [], 0
    for kind, taken in cards.items():
        mine = [first + at for at, busy in enumerate(taken) if busy]
        configured.append(f"gpu:{kind}:{len(taken)}(S:0,1)")
        in_use.append(f"gpu:{kind}:{len(mine)}(IDX:{','.join(map(str, mine)) or 'N/A'})")
        held, first = held | set(mine), first + len(taken)
    gpus = node_gpus(",".join([*configured, "tmp:no_consume:2G"]), ",".join(in_use))
    assert {kind.name: (kind.total, kind.used) for kind in gpus.types} == {
        k: (len(v), sum(v)) for k, v in cards.items()
    }
    assert gpus.held == held


@given(st.lists(st.tuples(LINE, LINE), max_size=5), st.integers(1, 200))
def test_free_text_and_the_cut_of_the_chunks_change_no_job(texts, size):
    reply = "".join(job(str(at), cpus=at, account=a, reason=r) for at, (a, r) in enumerate(texts, 1)).encode()
    unreadable = []
    jobs = squeue.jobs([reply[at : at + size] for at in range(0, len(reply), size)], unreadable)
    assert [(one.id, one.cpus, one.account) for one in jobs] == [(at, at, a) for at, (a, _) in enumerate(texts, 1)]
    assert not unreadable


@given(st.lists(st.tuples(*[st.text("a1|\n\t\r~", max_size=6)] * 3), max_size=4), st.integers(1, 200))
def test_no_text_moves_the_delimiters_of_a_marked_row(texts, size):
    marked = MarkedFormat()
    reply = b""
    for at, (kind, account, reason) in enumerate(texts, 1):
        cells = {"JobID": at, "State": "PENDING", "tres-per-job": f"gres/gpu:x{kind}:2", "Account": account}
        cells |= {"NumCPUs": at, "Reason": reason}
        columns = (column.partition(":") for column in marked.columns.split(","))
        reply += "".join(f"{cells.get(name, 1)}{suffix}" for name, _, suffix in columns).encode() + b"\n"
    unreadable = []
    jobs = squeue.jobs(marked.plain(reply[at : at + size] for at in range(0, len(reply), size)), unreadable)
    expected = [(at, at, 2, account.replace("\n", "\u240a")) for at, (_, account, _) in enumerate(texts, 1)]
    assert ([(one.id, one.cpus, one.gpus, one.account) for one in jobs], unreadable) == (expected, [])


@pytest.mark.parametrize("copied", ["n1", "n2", "n4"])
def test_a_record_that_is_pasted_into_a_comment_replaces_no_node(copied):
    pasted = node(copied, "DOWN", cpus=99).rstrip()
    reply = node("n1") + node("n2", tail=f"Comment=was\n{pasted}") + node("n3") + node("n4")
    unreadable = []
    nodes = scontrol.nodes([reply.encode()], unreadable)
    assert sorted((one.name, one.cpus) for one in nodes) == [(f"n{at}", 8) for at in (1, 2, 3, 4)]
    assert unreadable == [f"node {copied} is listed twice: a comment imitates it"]


def test_a_license_may_be_named_like_a_key():
    (read,) = scontrol.licenses([b"LicenseName=Total=9 Total=2 Used=0 Free=2 Reserved=0 Remote=no\n"], [])
    assert (read.name, read.total) == ("Total=9", 2)


def test_the_longest_name_is_replaced_and_only_as_a_whole_word():
    aliases = Aliases()
    for name in ("ann", "ann-lee", "lee"):
        aliases.of("user", name)
    assert aliases.within("ann-lee, ann_2, joann, anna: lee") == "user2, user1_2, joann, anna: user3"


@given(LINE, LINE, LINE)
def test_free_text_changes_no_node(reason, comment, more):
    tail = f"Reason={reason} [user1@example.org@17] Comment={comment}\n{more}"
    unreadable = []
    first, second = scontrol.nodes([(node("n1", "MIXED+DRAIN", used=2, tail=tail) + node("n2")).encode()], unreadable)
    assert (first.base, first.cpus_used, first.reason, first.reason_user) == ("MIXED", 2, reason, "user1@example.org")
    assert (second.name, second.reason, unreadable) == ("n2", None, [])


@pytest.mark.parametrize("query", cli_parsers()._fields)
@given(data=st.data())
def test_damaged_text_raises_nothing_but_a_failure(query, data):
    reply = (CAPTURES / f"awkward-26.05-cli/{query}.txt").read_bytes()
    at = data.draw(st.integers(0, len(reply)))
    damaged = (
        reply[:at]
        + data.draw(st.binary(max_size=6) | LINE.map(str.encode))
        + reply[at + data.draw(st.integers(0, 9)) :]
    )
    parse = getattr(cli_parsers(), query)
    with suppress(Failure):
        found = parse([damaged], [])
        if isinstance(found, list):
            assert len(found) >= len(parse([reply], [])) - 2


@pytest.mark.parametrize("query", ["nodes", "partitions", "jobs", "reservations"])
@given(data=st.data(), value=JSON_VALUES)
def test_any_json_in_one_field_costs_at_most_its_record(query, data, value):
    records = json.loads((CAPTURES / f"awkward-26.05-rest/{query}.json").read_bytes())[query][:3]
    records[0][data.draw(st.sampled_from(sorted(records[0])))] = value
    unreadable = []
    found = getattr(rest_parsers(), query)([json.dumps({query: records}).encode()], unreadable)
    assert len(unreadable) <= 1 and len(found) + len(unreadable) == len(records)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *((same, 7) for same in (7, 7.0, "7", Wrapped(number=7))),
        *((nothing, None) for nothing in (None, "Infinity", -2, 4294967294, Wrapped(set=False, infinite=True))),
        (65534, 65534),
    ],
)
def test_numbers_are_decoded_by_json_type(value, expected):
    assert number(value) == expected


def test_a_cancelled_array_has_null_for_its_cpus_in_v0_0_38():
    record = {"job_id": 7, "array_job_id": 7, "array_task_string": "1-50%2", "job_state": "CANCELLED", "cpus": None}
    (array,) = rest_parsers().jobs([json.dumps({"jobs": [record | {"tres_req_str": "cpu=3,node=1"}]}).encode()], [])
    assert (array.state, array.count, array.cpus) == ("cancelled", 50, 3)


def test_a_reason_in_latin_1_does_not_lose_its_node():
    record = {"name": "n1", "state": "down", "cpus": 8, "alloc_cpus": 0, "real_memory": 1, "reason": "Lüfter"}
    (read,) = rest_parsers().nodes([json.dumps({"nodes": [record]}, ensure_ascii=False).encode("latin-1")], [])
    assert (read.base, read.reason) == ("DOWN", "L\ufffdfter")


def test_a_capture_replaces_names_wherever_they_stand():
    replies = {
        "jobs": job(user="alpha.b", account="beta", reason="Reservation alpha.b_2 was deleted") + "9|gamma\n",
        "nodes": node(tail="Owner=delta(1001) Reason=ask alpha.b. [omega@17] Comment=lent to\nbeta"),
        "partitions": "PartitionName=a AllowGroups=kappa AllowAccounts=beta,sigma State=UP\n",
        "reservations": "ReservationName=theta_1 StartTime=1 EndTime=2 Users=-theta Accounts=(null)\n",
        "diag": "Remote Procedure Call statistics by user\n\tzeta            (    1002) count:5 ave_time:1\n",
        "config": "AccountingStoragePass = hush\nPrivateData = none\nSlurmUser = iota(1003)\n",
    }
    saved = b"".join(anonymize({query: text.encode() for query, text in replies.items()}, Aliases()).values()).decode()
    names = "alpha beta gamma delta omega kappa sigma theta zeta iota hush 1001 1002 1003"
    assert [name for name in names.split() if name in saved] == []
    assert "was deleted" in saved and "ask user1." in saved


NOT_PERMITTED = "Job's account not permitted to use this partition (a allows alpha,beta not gamma)"


def test_a_capture_replaces_long_names_reservations_and_what_a_reason_lists():
    replies = {
        "jobs": job(state="PENDING", reason=NOT_PERMITTED),
        "nodes": node(tail=" ReservationName=fordelta"),
        "reservations": "ReservationName=fordelta StartTime=1 EndTime=2 NodeCnt=1 Users=delta Comment=ask delta\n",
        "diag": "Remote Procedure Call statistics by user\n\tepsilon.lastname(12345678) count:5 ave_time:1\n",
    }
    saved = anonymize({query: text.encode() for query, text in replies.items()}, Aliases())
    assert not re.findall(b"alpha|beta|gamma|delta|epsilon|12345678", b"".join(saved.values()))
    assert next(cli_parsers().jobs([saved["jobs"]], [])).reason == "AccountNotAllowed"
    assert cli_parsers().reservations([saved["reservations"]], [])[0].name == "reservation1"


def test_a_capture_of_json_replaces_reservations_and_what_a_reason_lists():
    replies = {
        "jobs": {"job_id": 7, "job_state": "PENDING", "cpus": 1, "state_description": NOT_PERMITTED},
        "reservations": {"name": "fordelta", "start_time": 1},
    }
    saved = anonymize_json({key: json.dumps({key: [one]}).encode() for key, one in replies.items()}, Aliases())
    assert not re.findall(b"alpha|beta|gamma|delta", b"".join(saved.values()))
    assert rest_parsers().jobs([saved["jobs"]], [])[0].reason == "AccountNotAllowed"
