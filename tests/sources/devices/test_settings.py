import resource
import subprocess
import sys

import pytest
from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet
from ClusterShell.RangeSet import RangeSetND
from hypothesis import given
from hypothesis import strategies as st

from exporter.sources.devices.remote.hosts import expand

RANGES = st.lists(st.sampled_from(["1", "2-4", " 3 - 11 ", "08-10", "1-9/3", "007", "0"]), min_size=1, max_size=3)
BRACKET = RANGES.map(lambda ranges: f"[{','.join(ranges)}]")
TERM = st.builds(
    str.format, st.sampled_from(["n{}", "n{}-ib", "r{}n{}", "r2n{}", "n3", "n03", "vesta"]), BRACKET, BRACKET
)


def test_a_host_list_is_read_as_slurm_or_a_person_writes_it():
    assert expand("gpu[08-10], r[1-2]n[1,3]\nvesta1") == [
        "gpu08",
        "gpu09",
        "gpu10",
        "r1n1",
        "r1n3",
        "r2n1",
        "r2n3",
        "vesta1",
    ]


@given(TERM, st.lists(st.tuples(st.sampled_from(",!&^"), TERM), max_size=4))
def test_a_host_list_means_what_it_does_to_clustershell(first, rest):
    text = first + "".join(operator + term for operator, term in rest) + ",last"
    assert sorted(expand(text)) == sorted(NodeSet(text, resolver=RESOLVER_NOGROUP))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("n[1-4] ! n[2-3]", "n1 n4"),
        (",n10 n9,,n9,", "n9 n10"),
        ("n[1-9000000000/4000000000]", "n1 n4000000001 n8000000001"),
        ("n1[9-10] n[1-2]0", "n10 n19 n20 n110"),
    ],
)
def test_other_spellings(text, names):
    assert expand(text) == names.split()


@pytest.mark.parametrize(
    "text", ["gpu [1-4]", "n[1 2]", "n[]", "n[3-1]", "n[1-2-3-4-5]", "n1!", "!n1", "n1,!n2", "n1]"]
)
def test_what_is_no_host_list(text):
    with pytest.raises(ValueError, match="write a host list such as"):
        expand(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n[1 - 99999999]", "more than 100,000"),
        ("n[1-99_999_999]", "more than 100,000"),
        ("n[1-+99999999]", "more than 100,000"),
        ("n[-99999999-1]", "more than 100,000"),
        ("n[ 1-99999999 / 2 ]", "more than 100,000"),
        (f"n[{1:030}-{99999999:030}]", "more than 100,000"),
        ("r[1 - 999]c[1 - 999]n[1 - 999]", "more than 100,000"),
        ("n1!n[1 - 99999999]", "more than 100,000"),
        ("n[1-60000]^m[1-60000]", "more than 100,000"),
        ("n[1-100001]", "more than 100,000"),
        pytest.param("n" * 50_000 + "[1-99999]", "is not a node's name", id="a long name"),
        pytest.param(f"n[{1:04000}-{99999:04000}]", "is not a node's name", id="long padding"),
    ],
)
def test_a_huge_list_is_refused_before_it_is_built(text, message):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2**28, 2**28))

    script = "import sys; from exporter.sources.devices.remote.hosts import expand; expand(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", script, text], preexec_fn=limit, capture_output=True, text=True)
    assert message in done.stderr.splitlines()[-1]


def test_an_irregular_list_is_not_folded(monkeypatch):
    monkeypatch.setattr(RangeSetND, "_fold", lambda _: pytest.fail("folding takes quadratic time"))
    names = [f"r{number}n{number * 7919 % 1000}" for number in range(4000)]
    assert expand(",".join(reversed(names))) == names


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('source = "ssh"', "or [slurm] to list them"),
        ('source = "files"', "gpu.directory: missing"),
        ('nodes = "gpu1"', 'gpu.nodes: is only for source = "ssh" or "files"'),
        ('source = "ssh"\nnodes = "gpu[1-"', "gpu.nodes: cannot be read"),
        ('source = "ssh"\nnodes = "-oProxyCommand=x"', "is not a node's name"),
        ('source = "ssh"\nnodes = "@gpu"', "is not a node's name"),
        ('source = "ssh"\nnodes = " , "', "is not a node's name"),
        ('source = "ssh"\nnodes = "r[1-99999]n[1-99999]"', "more than 100,000 nodes"),
        ('keep_open = false\nsample_interval = "2s"', "gpu.sample_interval: needs the driver open"),
    ],
)
def test_a_bad_section_names_the_key_and_the_fix(program, keys, message):
    program.configure(f"[gpu]\n{keys}")
    done = program.run("--once")
    assert done.returncode == 2
    assert message in done.stderr
