"""The `cluster-exporter` command. With no subcommand it is the daemon."""

import errno
import importlib
import io
import logging
import os
import signal
import sys
from keyword import iskeyword
from pathlib import Path

import click

from exporter import __version__
from exporter.cli.options import Duration, config_option
from exporter.core.errors import ConfigError, Failure

# Each is `command` in the module of its name, or in that package's command.py, and is imported only when it is used.
_COMMANDS = (
    "spool",
    "capture",
    "sample",
    "monitor",
    "shard",
    "job",
    "waste",
    "notify",
    "report",
    "import",
    "rollup",
    "setup",
    "check",
    "status",
    "files",
)
_WITH_DEMO = ("check", "status", "job", "waste", "notify", "report", "import")

_MAX_HISTORY_DAYS = 30
_EXAMPLES = """\b
Examples:
  cluster-exporter --demo --once          a bundled cluster, printed
  cluster-exporter --once --stdout        one round of this cluster, printed
  cluster-exporter check                  try the config, each source and InfluxDB
  cluster-exporter --config site.toml     the daemon
  cluster-exporter --once                 from cron: silent when all went well
  cluster-exporter job 1234               how a job did, or why it waits
  cluster-exporter waste --since 7d       jobs that hold GPUs and leave them idle
  cluster-exporter notify                 what their owners would be told
  cluster-exporter report                 who used the cluster last month

\b
Exit status: 0 all collected and stored; 1 a source or delivery failed;
2 bad usage or config."""


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(name := f"exporter.cli.{cmd_name}{'_' * iskeyword(cmd_name)}")
        command: click.Command = (
            importlib.import_module(f"{name}.command") if hasattr(module, "__path__") else module
        ).command
        return command


class _Sections(click.ParamType[list[str]]):
    """The plugins are imported only if this option is used or explained."""

    name = "sections"

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return ",".join(self._known())

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> list[str]:
        names = [name.strip() for name in value.split(",")]
        for name in (name for name in names if name not in self._known()):
            self.fail(f"{name!r} is not one of {', '.join(self._known())}", param, ctx)
        return names

    def _known(self) -> list[str]:
        from exporter.collectors import sections

        return list(sections())


def _start_log(*, daemon: bool, verbose: bool) -> None:
    timed = daemon and "JOURNAL_STREAM" not in os.environ  # the journal has its own clock
    logging.basicConfig(format="%(asctime)s " * timed + "cluster-exporter: %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    # Libraries log URLs and headers, which may hold secrets.
    logging.getLogger().setLevel(logging.ERROR)
    logging.getLogger("exporter").setLevel(logging.DEBUG if verbose else logging.INFO if daemon else logging.WARNING)


def _hold_signals(*, once: bool) -> list[int]:
    """For the start-up. The list gets the signals that the daemon acts on later, and that `--once` has no use for."""
    held: list[int] = []
    for number in (signal.SIGHUP, signal.SIGUSR1):
        signal.signal(number, lambda number, _: held.append(number))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: sys.exit(128 + number if once else 0))
    return held


def _unwind_on_signals() -> None:
    """Children have their own sessions, so a hung one would outlive a `timeout` or a closed terminal."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))


@click.group(
    cls=_LazyGroup,
    invoke_without_command=True,
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@config_option
@click.option("--once", is_flag=True, help="Do one round, send it with any backlog, and exit.")
@click.option("--stdout", is_flag=True, help="Print line protocol; neither spool, send nor serve.")
@click.option("--only", multiple=True, type=_Sections(), help="Collect only these sections.")
@click.option("--demo", is_flag=True, help="Collect from a bundled cluster, tagged cluster=demo.")
@click.option("--history", type=Duration(), help="With --demo: first write this much of the past, such as 7d.")
@click.option("--verbose", "-v", is_flag=True, help="Log details.")
@click.version_option(__version__, message="%(prog)s %(version)s")
@click.pass_context
def cli(
    ctx: click.Context,
    config_path: Path | None,
    once: bool,
    stdout: bool,
    only: tuple[list[str], ...],
    demo: bool,
    history: float | None,
    verbose: bool,
) -> None:
    """Put a Slurm cluster, its GPUs and its machine room into InfluxDB or Prometheus.

    With no command, this is the daemon.
    """
    _start_log(daemon=not once and not ctx.invoked_subcommand, verbose=verbose)
    if history is not None and (not demo or only or ctx.invoked_subcommand):
        raise click.UsageError("--history works only with --demo, and with no command and no --only")
    if history is not None and not 0 < history <= _MAX_HISTORY_DAYS * 86400:
        raise click.BadParameter(f"must be longer than 0, and {_MAX_HISTORY_DAYS}d at most", param_hint="--history")
    if ctx.invoked_subcommand:
        if once or stdout or only:
            raise click.UsageError(f"--once, --stdout and --only cannot be used with {ctx.invoked_subcommand}")
        if demo and ctx.invoked_subcommand not in _WITH_DEMO:
            raise click.UsageError(f"--demo works with {', '.join(_WITH_DEMO)}, but not with {ctx.invoked_subcommand}")
        if ctx.invoked_subcommand in ("check", "status", "import", "job", "notify"):
            _unwind_on_signals()
        return

    early = _hold_signals(once=once)

    from exporter.agent.tasks import with_head_start
    from exporter.cli.site import open_site, write_history
    from exporter.core.context import Context

    site = open_site(config_path, only=[name for names in only for name in names], send=not stdout)
    config = site.read_config()
    prints = not (config.influxdb or config.prometheus)
    if once and not config.influxdb and config.prometheus and not config.prometheus.textfile:
        raise ConfigError(
            "--once cannot serve Prometheus: set textfile under [prometheus], run the daemon, or add --stdout"
        )
    if only and config.prometheus and (textfile := config.prometheus.textfile):
        raise ConfigError(
            f"--only would replace {textfile} with a part of its metrics: add --stdout, or use a config of its own"
        )
    if history and config.prometheus and not config.influxdb:
        raise ConfigError("--history needs [influxdb]: Prometheus is served only the last round")
    if prints and sys.stdout is None:  # the next file or socket to be opened would get the points
        raise Failure("cannot print the points, as stdout is closed: redirect it, or send them with [influxdb]")
    interactive = not once or verbose or sys.stderr.isatty()
    context = Context.open(config.state_dir, once=once, dry=demo or prints, interactive=interactive)
    build = site.build
    if once and not demo:
        ctx.call_on_close(context.children.end_all)
        build = with_head_start(config, context)

    from exporter.agent import service
    from exporter.agent.daemon import Daemon

    daemon = Daemon(config, context, build)
    if history:
        write_history(config, context, history)
    if once:
        ctx.exit(service.serve_once(daemon))
    service.serve(daemon, site.read_config, early)


def main() -> None:
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="replace")  # a locale that is not UTF-8 may lack a character of ours
    try:
        cli(prog_name="cluster-exporter")
    except Failure as failure:
        click.echo(f"cluster-exporter: {failure}", err=True)
        sys.exit(2 if isinstance(failure, ConfigError) else 1)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        click.echo(f"cluster-exporter: cannot write {error.filename or 'the output'} ({error.strerror})", err=True)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit would fail again
        sys.exit(1)
