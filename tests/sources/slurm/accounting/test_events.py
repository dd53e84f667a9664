import pytest

from exporter.sources.slurm.accounting.events import parse_events

IDLE, DOWN, FUTURE, DRAIN, POWERED_DOWN = 2, 1, 6, 0x200, 0x1000


def test_the_clusters_own_row_has_no_node_and_may_have_no_end():
    assert parse_events(b"|100|Unknown|0|cpu=64,mem=1G\n") == [(100, None, 64, "cluster")]


@pytest.mark.parametrize(
    ("state", "kinds"),
    [
        (DOWN, ["down"]),
        (IDLE | DRAIN, ["down"]),
        (FUTURE, ["future"]),
        (IDLE | POWERED_DOWN, []),
        (IDLE | POWERED_DOWN | DRAIN, ["down"]),
        (DOWN | POWERED_DOWN, ["down"]),
    ],
)
def test_a_node_that_only_saves_power_is_in_service(state, kinds):
    assert [event.kind for event in parse_events(f"c01|100|200|{state}|cpu=16\n".encode())] == kinds
