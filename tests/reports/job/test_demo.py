import json
import re

import pytest
from click.testing import CliRunner

from exporter.cli.main import cli

TUESDAY = 1798502400  # the demo's ids come round again, so their jobs sometimes run or wait


@pytest.mark.parametrize(
    ("job", "words"), [("220222", "try --mem=23G"), ("220085", "It may have hung"), ("220720", "reported Xid 31")]
)
@pytest.mark.slow
def test_the_jobs_that_the_docs_name(monkeypatch, job, words):
    monkeypatch.setattr("time.time", lambda: TUESDAY)
    for form in ("text", "html", "json"):
        done = CliRunner().invoke(cli, ["--demo", "job", job, "--format", form])
        assert done.exit_code == 0 and words in done.stdout


def test_an_unknown_id_is_answered_with_ids_that_work(program):
    examples = re.findall(r"(\d+), which", program.run("--demo", "job", "5").stderr)
    found = [json.loads(program.run("--demo", "job", job, "--format", "json").stdout)[-1]["job"] for job in examples]
    assert found == examples != []
