"""Replays each folder in captures/. Its name is CLUSTER-RELEASE-SOURCE, and test_releases.py recorded it."""

import json
import shutil
from pathlib import Path

import pytest

from exporter.core.deadline import Deadline
from exporter.sources.slurm.capture.replay import Replay
from exporter.sources.slurm.registry import parsers_for
from exporter.sources.slurm.source import SnapshotBuilder
from tests.support.servers.slurm import GROUPS
from tests.support.slurm.expected import CHECKS, check_small, collect

CAPTURES = Path(__file__).with_name("testdata") / "captures"


def replay(folder):
    return f'[slurm]\nsource = "replay"\ndirectory = "{folder}"\n'


@pytest.mark.parametrize("folder", sorted(CAPTURES.iterdir()), ids=lambda folder: folder.name)
def test_a_capture_gives_its_clusters_answers_at_its_own_time(program, folder):
    cluster, release, _ = folder.name.split("-")
    check, groups = CHECKS[cluster]
    lines = collect(program, replay(folder) + groups)
    check(lines, release)
    assert lines[0].time == json.loads((folder / "capture.json").read_text())["time"] * 10**9


@pytest.mark.parametrize("source", ["cli", "rest"])
@pytest.mark.parametrize("release", ["22.05", "24.11", "26.05"])
def test_the_shared_gpus_are_those_that_the_jobs_details_name_or_unknown(release, source):
    with Replay(CAPTURES / f"shared-{release}-{source}").ask(0, Deadline(60)) as replies:
        shared = {node.name: node.gpus.shared for node in SnapshotBuilder(replies, parsers_for(source)).nodes}
    # Later releases list the shares by type, and do not say which GPUs are of that type.
    woven = {2} if release == "22.05" else None
    whole_only = {"sockets": set(), "whole": set()}
    assert shared == {"two": {2, 3}, "woven": woven, "some": {2}, "plain": {1}, "mps": {0}} | whole_only


def test_a_capture_that_went_through_windows_still_replays(program, tmp_path):
    for path in shutil.copytree(CAPTURES / "small-24.11-cli", tmp_path / "copy").iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    check_small(collect(program, replay("copy") + GROUPS))


@pytest.mark.parametrize(
    ("manifest", "message"), [(None, "cannot read"), ("[", "cannot read"), ('{"format": 2}', "has format 2")]
)
def test_a_folder_that_is_no_capture_is_refused(program, tmp_path, manifest, message):
    if manifest:
        (tmp_path / "capture.json").write_text(manifest)
    program.configure(replay(tmp_path))
    done = program.run("--once")
    assert done.returncode == 2 and message in done.stderr
