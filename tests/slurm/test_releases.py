"""Three releases, live. With RECORD=1 this writes tests/slurm/captures anew."""

import os
import shutil
from pathlib import Path

import pytest

from tests.servers.slurm import GROUPS, Lab
from tests.slurm.answers import UNKNOWN_TO_V38, check_awkward, check_small, collect, steady

pytestmark = [pytest.mark.releases, pytest.mark.timeout(900)]
CAPTURES = Path(__file__).with_name("captures")


@pytest.mark.parametrize("cluster", ["small", "awkward"])
@pytest.mark.parametrize("release", ["22.05", "24.11", "26.05"])
def test_both_sources_give_the_right_answers_and_agree(program, release, cluster):
    check, groups = (check_small, GROUPS) if cluster == "small" else (check_awkward, "")
    unknown = UNKNOWN_TO_V38 if release == "22.05" else ()
    found = []
    with Lab(cluster, release=release) as lab:
        assert release in lab.shell("sinfo --version")
        for source, config in (("cli", lab.config), ("rest", lab.rest_config())):
            lines = collect(program, config + "per_user = true\n" + groups)
            check(lines)
            found.append(steady(lines, unknown))
            if os.environ.get("RECORD"):
                shutil.rmtree(folder := CAPTURES / f"{cluster}-{release}-{source}", ignore_errors=True)
                assert program.run("capture", folder).returncode == 0
        assert steady(collect(program, lab.rest_config(unix=True) + "per_user = true\n" + groups), unknown) == found[0]
    assert found[0] == found[1]
