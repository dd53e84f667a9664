"""`cluster-exporter monitor`."""

import click

from exporter.core.errors import ConfigError

_EXAMPLES = """\b
Examples:
  cluster-exporter monitor run -- python train.py
  cluster-exporter monitor run -b gpu,cpu --interval 1 -- make test
  cluster-exporter monitor run --out runs --json summary.json -- python train.py
  cluster-exporter monitor run --keep-stdout -- ./solve | gzip >out.gz
  cluster-exporter monitor start 0,1 2 &    run the work, then: kill $!; wait
  eval "$(cluster-exporter monitor finalize)"; ls "$GPU_MONITOR_BUNDLE_DIR"

\b
Variables (the first three may also begin with GPU_MONITOR_):
  RESOURCE_MONITOR_DATA_ROOT      where runs are kept [./gpu_monitor_data]
  RESOURCE_MONITOR_INTERVAL       seconds between samples [5]
  RESOURCE_MONITOR_LOG_INTERVAL   seconds between [GPU] lines; 0 for none [15]
  GPU_MONITOR_DEVICES             all, or indices or UUIDs such as 0,1 [all]"""


def _backends(_ctx: click.Context, _param: click.Parameter, values: tuple[str, ...]) -> frozenset[str]:
    from exporter.recording.record.options import parse_backends

    try:
        return parse_backends(values)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


_backend_option = click.option(
    "--backend",
    "-b",
    "backends",
    multiple=True,
    callback=_backends,
    metavar="gpu,cpu",
    help="What to record: gpu (the default, of any vendor), cpu (the host and the command's processes), or both. "
    "npu is gpu for Ascend alone.",
)


@click.group("monitor", epilog=_EXAMPLES)
def command() -> None:
    """Record one run and write a report of it."""


@command.command(epilog=_EXAMPLES)
@_backend_option
@click.argument("gpu_ids", required=False)
@click.argument("interval", required=False)
def start(backends: frozenset[str], gpu_ids: str | None, interval: str | None) -> None:
    """Record until INT or TERM.

    GPU_IDS is `all`, or a comma-separated list of GPU indices or UUIDs. INTERVAL is in seconds.
    """
    from exporter.recording import commands
    from exporter.recording.record import options

    commands.start(options.from_environment(backends, gpu_ids, interval), options.data_root())


@command.command(epilog=_EXAMPLES)
@click.option("--backend", "-b", multiple=True, callback=_backends, expose_value=False, hidden=True)
@click.option("--out", metavar="DIR", help="The folder that holds the run, if it is not the data root.")
@click.argument("run_id", required=False)
def finalize(out: str | None, run_id: str | None) -> None:
    """Write a run's report, and bundle it with the run's files.

    The default is the last run started from this Slurm job or terminal, or else the most recent run.
    """
    from exporter.recording import commands
    from exporter.recording.record import options

    commands.finalize(options.data_root(out=out), run_id or None)


@command.command(epilog=_EXAMPLES, context_settings={"allow_interspersed_args": False})
@_backend_option
@click.option("--gpus", metavar="IDS", help="Record only these GPUs, given as indices or UUIDs.")
@click.option("--interval", metavar="SECONDS", help="Time between samples.")
@click.option("--out", metavar="DIR", help="Keep this run and its report in DIR instead of the data root.")
@click.option("--json", "json_file", metavar="FILE", help="Also write the summary as JSON; - is stdout.")
@click.option("--keep-stdout", is_flag=True, help="Add nothing to the command's stdout, as for a pipe.")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def run(
    backends: frozenset[str],
    gpus: str | None,
    interval: str | None,
    out: str | None,
    json_file: str | None,
    keep_stdout: bool,
    words: tuple[str, ...],
) -> None:
    """Record while a command runs, bundle the result, and advise on what it used.

    Input, output and signals are passed to the command, and its exit status is returned.
    """
    from exporter.recording import commands
    from exporter.recording.record import options
    from exporter.recording.storage import destination

    settings, root = options.from_environment(backends, gpus, interval), options.data_root(out=out)
    if keep_stdout and json_file and destination.is_stdout(json_file):
        raise click.UsageError("--keep-stdout leaves stdout to the command: give --json a file, or /dev/stderr")
    if out:
        try:
            destination.check_folder(root)
        except OSError as error:
            raise ConfigError(f"--out: cannot write in {root} ({error.strerror}): name another folder") from None
    json = None if json_file is None else destination.Destination("--json", json_file)
    commands.exit_with(commands.run(settings, root, words, json=json, keep_stdout=keep_stdout))
