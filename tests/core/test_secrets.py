"""A secret that another system echoes reaches no log, point or file."""

import base64
from contextlib import closing
from urllib.parse import quote_plus

import pytest

from exporter.core.config.keys import Secret
from exporter.core.errors import excerpt, hide
from tests.support.standins.site import Site

TOKEN = "s3cr3t/t0ken+With=signs"
ROOM = '[[room]]\nname = "hall"\nsource = "command"\ncommand = ["echo", "21"]\n'


def echo(request):
    return 401, {"error": f"refused: {request.headers}"}


@pytest.mark.parametrize(
    "config",
    [
        '[influxdb]\nurl = "{url}"\nbucket = "b"\ntoken = "{token}"\n' + ROOM,
        '[influxdb]\nurl = "{url}"\ndatabase = "d"\nusername = "writer"\npassword = "{token}"\n' + ROOM,
        '[slurm]\nsource = "rest"\nurl = "{url}"\ntoken = "{token}"\n',
        '[slurm]\nsource = "rest"\nurl = "{url}"\ntoken = "SLURM_JWT={token}"\n',
        '[slurm]\nsource = "rest"\nurl = "{url}"\ntoken_command = ["echo", "SLURM_JWT={token}"]\n',
    ],
)
def test_credentials_that_a_server_echoes_are_left_out(program, config):
    def answer(request):
        status, body = echo(request)
        return status, body | {"errors": [{"error": body["error"], "description": body["error"]}]}

    with closing(Site(answer)) as site:
        program.configure(config.format(url=site.url, token=TOKEN))
        runs = [program.run(*words) for words in (["--once"], ["--once"], ["check"], ["status"], ["waste"])]
    files = [path.read_text() for path in program.state_dir.glob("*.json")]
    seen = "".join([*(run.stdout + run.stderr for run in runs), *files])
    assert "refused: " in seen and "***" in seen
    assert TOKEN not in seen and base64.b64encode(f"writer:{TOKEN}".encode()).decode() not in seen


@pytest.mark.parametrize("spelling", [TOKEN, quote_plus(TOKEN), TOKEN.replace("/", "\\/")])
def test_a_secret_is_left_out_however_it_is_escaped(spelling):
    Secret.of(TOKEN).reveal()
    assert excerpt(f"bad token {spelling}.".encode()) == "bad token ***."


def test_no_start_of_a_long_secret_survives_the_cut():
    token = "header." + "long" * 2000
    hide(token)
    assert excerpt(f"bad token {token} was sent") == "bad token *** was sent"
