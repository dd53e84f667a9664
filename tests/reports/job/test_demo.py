import json

import pytest


@pytest.mark.parametrize(
    ("job", "advice"), [("220222", "try --mem="), ("220085", "It may have hung"), ("220720", "reported Xid")]
)
def test_the_jobs_that_the_docs_name(program, job, advice):
    pages = {form: program.run("--demo", "job", job, "--format", form) for form in ("text", "html", "json")}
    assert [(done.returncode, done.stderr, advice in done.stdout) for done in pages.values()] == [(0, "", True)] * 3
    assert json.loads(pages["json"].stdout)[-1]["job"] == job
