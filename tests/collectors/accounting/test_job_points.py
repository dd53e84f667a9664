from hypothesis import given
from hypothesis import strategies as st

from exporter.collectors.accounting.jobs import job_points
from exporter.core.points import encode
from exporter.sources.slurm.accounting.records import Run
from tests.support.program import parse

END = 1_800_000_000


def times(keys):
    names = {"label": "1", "name": "", "user": "", "account": "a", "partition": "p", "qos": "", "state": "cancelled"}
    runs = [Run(id=id, submit=submit, eligible=None, start=None, end=END, **names) for id, submit in keys]
    lines = parse(encode(job_points(runs, user_names=True, counts_gpus=True)))
    return {(line.fields["job_id"], line.fields["submit"]): line.time for line in lines}


# The large ids are those of a federation, whose top bits name the cluster.
IDS = st.one_of(st.integers(1, 3), st.integers(2**26 - 2, 2**26 + 3), st.integers(1, 2**32 - 3))


@given(st.lists(st.tuples(IDS, st.integers(1, 3)), unique=True, max_size=30))
def test_runs_that_end_in_one_second_have_times_of_their_own_in_it(keys):
    found = times(keys)
    assert len(set(found.values())) == len(keys)
    assert all(time // 10**9 == END for time in found.values())
    assert times(reversed(keys)) == found


def test_a_job_that_slurmdbd_hears_of_late_moves_no_other():
    assert times([(5, 1), (9, 1)]).items() <= times([(5, 1), (7, 1), (9, 1)]).items()
