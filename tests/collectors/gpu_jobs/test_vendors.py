"""AMD and Ascend nodes under a real slurmd, sshd and InfluxDB; only the devices are stand-ins."""

import time

import pytest

from tests.collectors.gpu_jobs.test_end_to_end import JOBS, once, waste
from tests.support.program import one, parse, select
from tests.support.servers.slurmd import GpuLab
from tests.support.standins.amd import IDLE, AmdNode
from tests.support.standins.ascend import AscendNode, table

NPU = 'gpu_gres = ["npu"]\n'


@pytest.fixture(scope="module")
def lab():
    with GpuLab({"a1": 3, "h1": 3}, gres={"h1": "npu"}) as made:
        for node, gres in (("a1", "gpu"), ("h1", "npu")):
            setattr(made, node, [made.submit(f"-w {node} --gres={gres}:1") for _ in range(2)])
            made.pid(getattr(made, node)[1], node)
        yield made


def on_node(lab, node):
    return f'{lab.config}{NPU}collect = false\n[gpu]\nnode_name = "{node.name}"\ntimeout = "16s"\n{JOBS}'


def test_waste_names_the_idle_job_of_each_vendor(lab, sshd, influxdb, program, tmp_path):
    # Slurm follows the device files, which on a1 run against the PCI addresses. The busy job's process shows that
    # to the node. The head would need the jobs' cgroups.
    amd = AmdNode(tmp_path / "a1").add(0x63).add(0x03, IDLE).add(0x43)
    amd.run(lab.pid(lab.a1[0], "a1"), 0)
    processes = [(1, 0, lab.pid(lab.h1[1], "h1"), "python")]
    npus = AscendNode(tmp_path / "h1").show(table("910B3", [{"utilization": 0}, {}, {}], processes))
    sshd.add(amd)
    sshd.add(npus, login=npus.login)
    head, nodes = influxdb.new_database(), influxdb.new_database()
    for _ in range(2):
        once(
            program,
            "head",
            head.config + lab.config + NPU + sshd.config() + JOBS + 'slurm_index = "minor"',
            env=sshd.env,
        )
        for node in (amd, npus):
            once(program, node.name, nodes.config + on_node(lab, node), env=node.env)
        time.sleep(1)
    for database in (head, nodes):
        idle = {row["job"]: row["idle_gpu_hours"] > 0 for row in waste(program, database)}
        assert idle == {lab.a1[0]: False, lab.a1[1]: True, lab.h1[0]: True, lab.h1[1]: False}
        assert {row["missing"] for row in database.query("SELECT missing FROM gpu_node")} == {0}
    assert [
        row["processes"] for row in head.query("SELECT processes FROM gpu_job WHERE node = 'h1' AND idx = '1'")
    ] == [1, 1]


def test_an_index_that_could_mean_two_cards_or_a_partition_blames_nobody(lab, program, tmp_path):
    def states(node, more=""):
        lines = parse(once(program, node.folder.name, on_node(lab, node) + more, env=node.env).stdout)
        return [(line.fields["state"], line.fields.get("uuid")) for line in select(lines, "gpu_job")][:2]

    crossed = AmdNode(tmp_path / "crossed").add(0x63, IDLE).add(0x03, IDLE).add(0x43, IDLE)
    assert states(crossed) == [("ambiguous", None)] * 2
    assert [uuid for _, uuid in states(crossed, 'slurm_index = "rsmi"')] == [crossed.uuid(1), crossed.uuid(2)]
    assert states(AmdNode(tmp_path / "parts").add(0x0A, IDLE, partitions=3)) == [("unknown", None)] * 2


def test_npus_are_counted_as_gpus_only_on_request(lab, program):
    for setting, total, used in (("", 3, 2), (NPU, 6, 4)):
        lines = parse(once(program, "slurm", lab.config + setting).stdout)
        capacity = one(lines, "slurm_capacity", scope="cluster")
        assert (capacity["gpus_total"], capacity["gpus_used"], one(lines, "slurm_user")["running_gpus"]) == (
            total,
            used,
            used,
        )


def test_without_that_setting_a_working_job_is_no_stray_and_the_log_names_the_key(lab, program, tmp_path):
    npus = AscendNode(tmp_path / "h1").show(table("910B3", [{}] * 3, [(1, 0, lab.pid(lab.h1[1], "h1"), "python")]))
    program.configure(on_node(lab, npus).replace(NPU, ""))
    done = program.run("--once", env=npus.env)
    assert 'gpu_gres = ["npu"]' in done.stderr and not select(parse(done.stdout), "gpu_stray")
