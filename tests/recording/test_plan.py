from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.recording.shard import placeholders
from exporter.recording.shard.plan import Plan


@given(st.integers(0, 50), st.integers(1, 300), st.integers(0, 1000), st.integers(1, 16))
def test_each_item_and_the_whole_target_are_given_out_once(first, size, target, gpus):
    plan = Plan(first=first, last=first + size - 1, target=target, command="")
    plan.divide(gpus)
    shares = [range(shard.first, shard.last + 1) for shard in plan.shards]
    assert [item for share in shares for item in share] == list(range(first, first + size))
    assert len(shares) == min(gpus, size)
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
    assert sum(shard.target for shard in plan.shards) == target


def test_only_our_placeholders_are_filled_and_only_once():
    values = {"out": "/data/{gpu}", "gpu": "1"}
    assert placeholders.fill('{out} ${out} {"a": {gpu}} {other}', values) == '/data/{gpu} ${out} {"a": 1} {other}'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("merge", ["merge", "/a b/shard_0", "/a b/shard_1", "/a b", "7"]),
        ("merge -o={out} '>' {shards}/x", ["merge", "-o=/a b", ">", "/a b/shard_0/x", "/a b/shard_1/x"]),
    ],
)
def test_the_merge_command(text, expected):
    plan = Plan(first=0, last=9, target=7, command="")
    plan.divide(2)
    assert placeholders.merge_command(placeholders.parse_merge(text), plan, Path("/a b")) == expected
