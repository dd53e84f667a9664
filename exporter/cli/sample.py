"""`cluster-exporter sample`."""

from pathlib import Path

import click

_EXAMPLES = """\b
Examples:
  cluster-exporter sample logs/gpu.csv &         in a job script; stop it with kill
  cluster-exporter sample gpu.csv 0.2 --no-units"""


@click.command("sample", epilog=_EXAMPLES)
@click.argument("out", metavar="OUT.csv", type=click.Path(dir_okay=False, readable=False, path_type=Path))
@click.argument("interval", required=False)
@click.option("--no-units", is_flag=True, help="Write plain numbers, as nvidia-smi's nounits does.")
def command(out: Path, interval: str | None, no_units: bool) -> None:
    """Write this job's GPUs to a CSV file, as nvidia-smi would.

    INTERVAL is in seconds, and may be a fraction. Default: $SAMPLE_INTERVAL, else 1.
    Sampling continues until INT or TERM. Failed reads are logged in OUT.stderr.log.
    """
    from exporter.recording.record import options
    from exporter.recording.sample import sample

    seconds = options.setting(options.parse_interval, interval, "the interval", ["SAMPLE_INTERVAL"], "1")
    sample(out, seconds, units=not no_units)
