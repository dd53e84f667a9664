import pytest

from exporter.gpu.hosts import expand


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


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('source = "ssh"', "or [slurm] to list them"),
        ('source = "files"', "gpu.directory: missing"),
        ('nodes = "gpu1"', 'gpu.nodes: is only for source = "ssh" or "files"'),
        ('source = "ssh"\nnodes = "gpu[1-"', "gpu.nodes: cannot be read"),
        ('source = "ssh"\nnodes = "-oProxyCommand=x"', "is not a node's name"),
        ('source = "ssh"\nnodes = "@gpu"', "is not a node's name"),
        ('source = "ssh"\nnodes = " , "', "is not a node's name"),
        ('source = "ssh"\nnodes = "r[1-99999]n[1-99999]"', "more than 100,000 nodes"),
        ('keep_open = false\nsample_interval = "2s"', "gpu.sample_interval: sampling holds the driver open"),
    ],
)
def test_a_bad_section_names_the_key_and_the_mend(program, keys, words):
    program.configure(f"[gpu]\n{keys}")
    done = program.run("--once")
    assert done.returncode == 2
    assert words in done.stderr
