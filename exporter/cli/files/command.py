"""`cluster-exporter files`."""

from pathlib import Path

import click

from exporter.cli.files import install as files
from exporter.core.errors import Failure

_EXAMPLES = """\b
Examples:
  cluster-exporter files                        list the files, and what each role installs
  cluster-exporter files config.toml            print one; the end of its name is enough
  cluster-exporter files --install head-node    install a config, the account and the service
  cluster-exporter files --install grafana      install the dashboards
  cluster-exporter files --install gpu-node --root /srv/images/gpu"""


def _complete(_ctx: click.Context, _param: click.Parameter, start: str) -> list[str]:
    return [name for name in files.names() if name.startswith(start)]


def _list() -> None:
    click.echo("Files:")
    for name in files.names():
        click.echo(f"  {name}")
    for role in files.ROLES:
        click.echo(f"\n--install {role} writes:")
        for destination in files.destinations([role]):
            click.echo(f"  {destination}")


def _install(roles: tuple[str, ...], root: Path, force: bool) -> None:
    outcomes = set()
    for path, outcome in files.install(roles, root, force=force):
        click.echo(f"{click.format_filename(path)}: {outcome.value}")
        outcomes.add(outcome)
    services = set(roles) - {"grafana"}
    if services and (reason := files.why_unreachable()):
        click.echo(f"cluster-exporter: {reason}: install in a folder such as /opt/cluster-exporter", err=True)
    if files.Outcome.DIFFERS in outcomes:
        raise Failure("files that differ were kept: --force replaces them, and keeps each old one as NAME~")
    if files.Outcome.WRITTEN in outcomes and root == Path("/"):
        first = "edit the config, and run `cluster-exporter setup` and `check`" if services else "add a data source"
        click.echo(f"\nNext, {first}. Then:")
        for role in roles:
            click.echo(f"  {files.ROLES[role].start}")


@click.command(epilog=_EXAMPLES)
@click.argument("name", required=False, shell_complete=_complete)
@click.option(
    "--install", "roles", multiple=True, type=click.Choice(list(files.ROLES)), help="Install this role's files."
)
@click.option(
    "--root",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Install under this folder, such as a node's image, instead of /.",
)
@click.option("--force", is_flag=True, help="Replace changed files, except the config, and keep each as NAME~.")
def command(name: str | None, roles: tuple[str, ...], root: Path | None, force: bool) -> None:
    """List, print or install the example configs, units and dashboards.

    The units and the cron line point to the installation that you run this command from.
    """
    if roles and name is not None:
        raise click.UsageError("give a file's name or --install, not both")
    if roles:
        _install(roles, root or Path("/"), force)
    elif root or force:
        raise click.UsageError("--root and --force require --install")
    elif name is not None:
        click.echo(files.content(files.find(name)), nl=False)
    else:
        _list()
