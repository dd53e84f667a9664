import os
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.core.deadline import Deadline
from exporter.sources.devices.nvidia.smi_csv import parse_gpus
from exporter.sources.devices.remote.files import FilesReader
from tests.support.program import one, parse, select

NOW = 1_800_000_000
A, B = "GPU-0a1b2c3d-0000-1111-2222-333344445555", "GPU-9f8e7d6c-0000-1111-2222-333344445555"
ROWS = f"0, {A}, Tesla K80, 61, 97 %, 41 %, 149.25 W\n1, {B}, Tesla K80, 38, 0 %, 0 %, 27.50 W\n"
HEADER = "index, uuid, name, temperature.gpu, utilization.gpu [%], utilization.memory [%], power.draw [W]\n"
VALUES = [(A, 61, 97, 41, 149.25), (B, 38, 0, 0, 27.5)]


def values(node):
    return [(c.uuid, c.temperature, c.utilization, c.memory_utilization, c.power_draw) for c in node.cards]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "drop").mkdir()
    return tmp_path / "drop"


@pytest.fixture
def read(folder, context):
    def run(files):
        for name, content in files.items():
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return {node.node: node for node in FilesReader(folder, 600, context.children).read(None, NOW, Deadline(60))}

    return run


FORMS = {
    "units": ROWS,
    "no-units": ROWS.replace(" %", "").replace(" W", ""),
    "header": HEADER + ROWS,
    "header-twice": HEADER + ROWS.replace("61", "99") + HEADER + ROWS,
    "other-order": "power.draw [W], fan.speed, pstate, gpu_uuid, utilization.memory, utilization.gpu, temperature.gpu\n"
    f"149.25, 30, P0, {A}, 41, 97, 61\n27.5, 30, P8, {B}, 0, 0, 38\n",
    "windows": ("\ufeff" + HEADER + ROWS).replace("\n", "\r\n"),
    "utf-16": (HEADER + ROWS).encode("utf-16"),
    "tabs": ROWS.replace(", ", "\t"),
    "semicolons": (HEADER + ROWS).replace(", ", ";").replace(".25", ",25").replace(".50", ",50"),
    "semicolons-no-header": ROWS.replace(", ", ";").replace(".25", ",25").replace(".50", ",50"),
    "semicolon-in-a-name": ROWS.replace("Tesla", "Tesla;"),
    "trailing-tabs": ROWS.replace("\n", "\t\n"),
    "quoted": "".join('"' + row.replace(", ", '","').replace("Tesla", "Tesla,") + '"\n' for row in ROWS.splitlines()),
    "floats": ROWS.replace("0, GPU", "0.0, GPU").replace("61", "6.1E+01"),
    "title-and-blanks": f"GPUs of this node\n\n{HEADER}\n{ROWS},,,,,,\n",
}


def test_every_form_of_a_file_gives_the_same_values(read):
    nodes = read({f"{form}_{NOW}.csv": content for form, content in FORMS.items()})
    assert {form: (values(node), node.error) for form, node in nodes.items()} == dict.fromkeys(FORMS, (VALUES, None))


def test_a_consumer_card_has_four_columns(read):
    (node,) = read({f"desk_top_1_{NOW - 5}.csv": f"0, {A}, GeForce GTX TITAN, 55\n"}).values()
    assert (node.node, node.time, values(node), node.cards[0].unreadable) == (
        "desk_top_1",
        NOW - 5,
        [(A, 55, None, None, None)],
        (),
    )


def test_a_file_cut_at_any_byte_gives_no_wrong_value(read):
    for encoding in ("utf-8", "utf-16"):
        data = (HEADER + ROWS).encode(encoding)
        nodes = read({f"{encoding}-{size}_{NOW}.csv": data[:size] for size in range(len(data))})
        for size in range(len(data)):
            rows = data[:size].decode(encoding, "ignore").count("\n") - 1
            assert values(nodes[f"{encoding}-{size}"]) == VALUES[: max(0, rows)]


@pytest.mark.parametrize("newest", ["", ROWS[:-4], ROWS[:20] + "\0" * 40 + ROWS[60:]])
def test_the_newest_complete_file_is_read(read, newest):
    files = {
        f"n1_{NOW - 120}.csv": ROWS.replace("61", "11"),
        f"n1_{NOW - 60}.csv": ROWS,
        f"n1_{NOW}.csv": newest.replace("61", "99"),
        f"n1_{NOW * 1000}.csv": ROWS.replace("61", "22"),
        f"n1_{NOW}.csv.tmp": ROWS.replace("61", "33"),
        f".n1_{NOW}.csv": ROWS,
    }
    (node,) = read(files).values()
    assert (node.time, values(node), node.error) == (NOW - 60, VALUES, None)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_complete_utf_16_file_is_preferred_to_a_newer_partial_one(read, encoding, mark):
    older, newer = (mark + ROWS).encode(encoding), (mark + ROWS.replace("61", "99")[:-4]).encode(encoding)
    (node,) = read({f"n1_{NOW - 60}.csv": older, f"n1_{NOW}.csv": newer}).values()
    assert (node.time, values(node), node.error) == (NOW - 60, VALUES, None)


@pytest.mark.parametrize(
    ("content", "fault", "message"),
    [
        ("Failed to initialize NVML: Driver/library version mismatch\n", "driver_mismatch", "reboot"),
        ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.\n", "no_driver", "install"),
        (f"0, {A}, Tesla K80, 61, 97\n", "failed", "give it a header"),
        (f"0, Tesla K80, {A}, 61\n", "failed", "give it a header"),
        ("index, temperature.gpu\n0, 61\n", "failed", "uuid column"),
        (HEADER, "failed", "no rows"),
        ("", "stale", "nvidia-smi may hang"),
        ("x" * 2**20 + "\n", "failed", "at most 1,048,576 bytes"),
    ],
    ids=lambda value: value[:12],
)
def test_a_file_without_values_names_the_cause(read, content, fault, message):
    node = read({f"n1_{NOW}.csv": content})["n1"]
    assert (node.fault, node.cards) == (fault, [])
    assert message in node.error


@pytest.mark.parametrize("cell", ["20.000", '"20,000"', "20 GiB", "20.5"])
def test_a_number_that_could_be_misread_is_left_out(cell):
    (card,) = parse_gpus("n1", NOW, f"uuid, memory.used [MiB]\n{A}, {cell}\n").cards
    assert (card.memory_used, card.unreadable) == (None, ("memory_used",))


def test_a_row_that_fits_no_columns_is_named_and_the_others_kept(read):
    node = read({f"n1_{NOW}.csv": ROWS.replace("149.25", "149,25")})["n1"]
    assert values(node) == VALUES[1:]
    assert "does not fit" in node.error


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("Unable to determine the device handle for GPU 0000:3B:00.0: Unknown Error", "0000:3b:00.0"),
        ("Unable to determine the device handle for GPU0000:3B:00.0: GPU is lost.  Reboot the system", "0000:3b:00.0"),
        ("Unable to determine the device handle for GPU2: 0000:3B:00.0: Unknown Error", "0000:3b:00.0"),
        ("Unable to determine the device handle for GPU2: Unknown Error", "index 2"),
        ("2, [GPU is lost], [GPU is lost], [GPU is lost]", "index 2"),
    ],
)
def test_each_wording_of_a_lost_card(line, name):
    node = parse_gpus("n1", NOW, f"{line}\n{ROWS}")
    assert (values(node), node.nameless) == (VALUES, [name])


@given(
    st.lists(
        st.sampled_from([A, ", ", ";", '"', "\n", "61", "[N/A]", "1e99", "uuid", HEADER, ROWS]) | st.text(max_size=4)
    )
)
def test_any_text_gives_values_in_range_or_none(pieces):
    node = parse_gpus("n1", NOW, "".join(pieces))
    assert node.cards or node.nameless or node.error
    assert all(card.utilization is None or 0 <= card.utilization <= 100 for card in node.cards)


def test_pipes_and_links_are_refused_without_being_read(read, folder, tmp_path):
    (tmp_path / "private").write_text("private words\n")
    (folder / f"link_{NOW}.csv").symlink_to(tmp_path / "private")
    os.mkfifo(folder / f"pipe_{NOW}.csv")
    (folder / f"folder_{NOW}.csv").mkdir()
    nodes = read({f"good_{NOW}.csv": ROWS})
    assert {name for name, node in nodes.items() if node.fault} == {"link", "pipe", "folder"}
    assert "private" not in nodes["link"].error


def test_values_have_the_files_time_and_health_the_rounds(program, folder):
    now = int(time.time())
    for name in (f"fresh_{now - 100}", f"old_{now - 700}", f"ahead_{now + 9000}", f"unlisted_{now}"):
        (folder / f"{name}.csv").write_text(ROWS)
    program.configure(f'[gpu]\nsource = "files"\ndirectory = "{folder}"\nnodes = "fresh,old,ahead,silent"')

    done = program.run("--once")

    assert (done.returncode, done.stderr) == (0, "")
    lines = parse(done.stdout)
    assert {(line.tags["node"], line.time) for line in select(lines, "gpu_temperature")} == {
        ("fresh", (now - 100) * 10**9)
    }
    (stamp,) = {line.time // 10**9 for line in select(lines, "gpu_node")}
    assert one(lines, "gpu_node", node="fresh").items() >= {"ok": 1, "stale": 0, "age": stamp - now + 100}.items()
    assert one(lines, "gpu_node", node="old").items() >= {"ok": 0, "stale": 1, "age": stamp - now + 700}.items()
    assert "future" in one(lines, "gpu_node", node="ahead")["problem"]
    assert one(lines, "gpu_node", node="silent")["state"] == "no_file"
    assert not select(lines, "gpu_node", node="unlisted")


@pytest.mark.parametrize(("name", "message"), [("drop", "has no file named"), ("gone", "No such file or directory")])
def test_an_empty_or_missing_folder_fails_the_source(program, folder, name, message):
    program.configure(f'[gpu]\nsource = "files"\ndirectory = "{folder.with_name(name)}"')
    done = program.run("--once")
    assert done.returncode == 1
    assert message in done.stderr
