import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, Timeout
from exporter.core.files import file_lock, remove_temp_files, write_atomically
from exporter.core.state import State


def test_a_file_has_its_version_and_is_private(tmp_path):
    State(tmp_path / "new/state").file("seen", list[str]).save(["a"])
    path = tmp_path / "new/state/seen.json"
    assert path.read_text() == '{"version":1,"data":["a"]}'
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert State(path.parent).file("seen", list[str]).load() == ["a"]


def test_a_dry_run_saves_only_vital_files_and_remembers_the_rest(tmp_path):
    state = State(tmp_path, dry=True)
    with state.file("seen", int).locked():
        state.file("seen", int).save(1)
    state.file("token", int, required=True).save(2)
    assert state.file("seen", int).load() == 1
    assert os.listdir(tmp_path) == ["token.json"]


@pytest.mark.parametrize("content", [b"", b'{"version":1,"da', b'{"version":1,"data":"text"}', b"\xff\xfe"])
def test_a_damaged_file_is_absent_unless_it_is_vital(tmp_path, content):
    (tmp_path / "x.json").write_bytes(content)
    assert State(tmp_path).file("x", int).load() is None
    with pytest.raises(Failure, match=r"x\.json is damaged"):
        State(tmp_path).file("x", int, required=True).load()


def test_a_later_release_s_file_is_left_whole(tmp_path):
    (tmp_path / "x.json").write_text('{"version":2,"data":7}')
    file = State(tmp_path).file("x", int)
    assert file.load() is None
    file.save(1)
    assert (tmp_path / "x.json").read_text() == '{"version":2,"data":7}'


def test_an_unusable_folder_fails_only_vital_files(tmp_path):
    (tmp_path / "file").touch()
    state = State(tmp_path / "file/state")
    with state.file("seen", int).locked():
        state.file("seen", int).save(1)
    assert state.file("seen", int).load() == 1
    with pytest.raises(Failure, match="set state_dir"):
        state.file("token", int, required=True).save(1)


def test_locked_updates_are_not_lost(tmp_path):
    def add(_):
        file = State(tmp_path).file("count", int, required=True)
        with file.locked(Deadline(60)):
            file.save((file.load() or 0) + 1)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(40)))
    assert State(tmp_path).file("count", int).load() == 40


def test_a_held_lock_meets_the_deadline(tmp_path):
    with (
        file_lock(tmp_path / "lock", Deadline(1)),
        pytest.raises(Timeout),
        file_lock(tmp_path / "lock", Deadline(0.05)),
    ):
        pass


def test_the_next_run_removes_what_a_kill_left_half_written(program, database):
    killed = (
        "import os, pathlib, sys; from exporter.core import files; os.fsync = lambda _: os.kill(os.getpid(), 9); "
        "files.write_atomically(pathlib.Path(sys.argv[1], 'health.json'), b'{}')"
    )
    subprocess.run([sys.executable, "-c", killed, program.state_dir], check=False)
    program.configure(database.config + '[[room]]\nname = "a"\nsource = "command"\ncommand = ["echo", "21"]\n')
    assert program.run("--once", "--stdout").returncode == 0
    assert len(list(program.state_dir.glob(".*.tmp"))) == 1
    assert program.run("--once").returncode == 0
    assert not list(program.state_dir.glob(".*.tmp"))


def test_a_file_that_is_being_written_is_not_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: remove_temp_files(tmp_path))
    write_atomically(tmp_path / "x.json", b"1")
    assert (tmp_path / "x.json").read_bytes() == b"1"
