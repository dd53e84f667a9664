"""`cluster-exporter setup`."""

import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from exporter.cli.options import config_option, named_config
from exporter.core.config.keys import Secret
from exporter.core.errors import ConfigError, printable

if TYPE_CHECKING:
    from exporter.sources.influxdb.settings import InfluxSettings
    from exporter.sources.influxdb.writer import Login

_EXAMPLES = """\b
Examples:
  cluster-exporter setup                                  print what is missing
  cluster-exporter setup --apply                          a server that asks for no login
  cluster-exporter setup --apply --admin-user admin       InfluxDB 1; asks for the password
  cluster-exporter setup --apply --admin-token-file FILE  InfluxDB 2, 3 and Cloud

It may be repeated. It never shortens a retention, deletes anything or changes a password.
Without an --admin option it uses the login in the config."""

_DONE = {"create": "created", "grant": "granted"}
_FILE = click.Path(readable=False, path_type=Path)


def _read_once(path: Path, option: str) -> Secret:
    """It may be a pipe."""
    return Secret.of(Secret.in_file(path, option).reveal())


def _login(
    settings: "InfluxSettings", user: str | None, password_file: Path | None, token_file: Path | None
) -> "Login":
    from exporter.sources.influxdb.writer import Login
    from exporter.store.setup.secret_files import unwritten

    if token_file:
        return Login(token=_read_once(token_file, "--admin-token-file"))
    if user and password_file:
        return Login(user, _read_once(password_file, "--admin-password-file"))
    if user:
        if not (sys.stdin and sys.stdin.isatty()):
            raise click.UsageError("there is no terminal to ask for the password: give --admin-password-file")
        return Login(user, Secret.of(click.prompt(f"Password of {user}", hide_input=True, err=True)))
    secret = settings.password or settings.token
    return Login() if secret and unwritten(secret) else Login(settings.username, settings.password, settings.token)


@click.command("setup", epilog=_EXAMPLES)
@config_option
@click.option("--apply", is_flag=True, help="Create it. Without this, nothing changes.")
@click.option("--admin-user", metavar="NAME", help="InfluxDB 1: an administrator.")
@click.option("--admin-password-file", type=_FILE, metavar="FILE", help="That user's password. Default: ask for it.")
@click.option("--admin-token-file", type=_FILE, metavar="FILE", help="InfluxDB 2, 3 and Cloud: an admin token.")
def command(
    config_path: Path | None,
    apply: bool,
    admin_user: str | None,
    admin_password_file: Path | None,
    admin_token_file: Path | None,
) -> None:
    """Create the databases or buckets and the logins that the config needs."""
    from exporter.agent.config import load
    from exporter.core.config.load import locate
    from exporter.store.setup.plan import open_admin, steps

    if admin_user and admin_token_file:
        raise click.UsageError("give --admin-user or --admin-token-file, not both")
    if admin_password_file and not admin_user:
        raise click.UsageError("--admin-password-file requires --admin-user")
    path = locate(named_config(config_path))
    if not path or not (settings := (config := load(path)).influxdb):
        raise ConfigError("setup needs a config with [influxdb]: pass the exporter's config with --config")
    login, folder = _login(settings, admin_user, admin_password_file, admin_token_file), path.absolute().parent
    with closing(open_admin(settings, login)) as admin:
        planned = partial(steps, admin, settings, folder, rollups=config.makes_rollups)
        plan = list(planned())  # whatever stands in the way is found before the first change
        for step in planned() if apply else plan:
            verb: str = step.verb
            if apply and step.apply:
                step.apply()
                verb = _DONE[verb]
            click.echo(f"{verb:8}" + ("\n" + " " * 10).join(map(printable, step.text.split("\n"))))
    if not any(step.apply for step in plan):
        click.echo("\nThere is nothing to create.")
    elif apply:
        first = "see the notes above, and " * any(step.verb == "note" for step in plan)
        click.echo(f"\nNext, {first}run `cluster-exporter check`.")
    else:
        click.echo("\nNothing has changed. Add --apply to create it.")
