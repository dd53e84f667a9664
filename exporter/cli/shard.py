"""`cluster-exporter shard`."""

from pathlib import Path

import click

from exporter.cli.options import Duration

_EXAMPLES = """\b
In COMMAND, and in its environment:
  {gpu}     SHARD_GPU      its GPU, also in CUDA_VISIBLE_DEVICES
  {out}     SHARD_OUT      its folder, DIR/shard_N
  {seeds}   SHARD_SEEDS    its share of the range as A-B; also {first} and {last}
  {target}  SHARD_TARGET   its share of the target
  {log}                    its log, DIR/logs/shard_N.log

\b
In the merge command: {shards} (the shards' folders), {out} (DIR) and {target}.
If the command uses none of them, they are appended in that order.

\b
Example:
  cluster-exporter shard --range 0-999 --target 500 --out data \\
      --merge 'python merge.py {shards} --into {out}' \\
      -- python generate.py --seeds {seeds} --keep {target} --out {out}"""


@click.command("shard", epilog=_EXAMPLES, context_settings={"allow_interspersed_args": False})
@click.option("--range", "items", required=True, metavar="A-B", help="The items to divide, both ends included.")
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder for the shards' output, the logs and the report.",
)
@click.option("--gpus", metavar="IDS", help="The nvidia-smi indices or UUIDs to use. Default: all in this job.")
@click.option("--target", type=click.IntRange(0, 10**18), metavar="N", help="A number to divide among the shards.")
@click.option("--stagger", type=Duration(), default="0", help="Time between the shards' starts.")
@click.option("--timeout", type=Duration(), help="The time limit for each shard.")
@click.option("--merge", metavar="CMD", help="Run this command, without a shell, when all shards have succeeded.")
@click.option("--resume", is_flag=True, help="Run only the shards in DIR that are not done.")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def command(
    items: str,
    out: Path,
    gpus: str | None,
    target: int | None,
    stagger: float,
    timeout: float | None,
    merge: str | None,
    resume: bool,
    words: tuple[str, ...],
) -> None:
    """Run a copy of a command on each GPU, with its share of a range."""
    from exporter.recording import commands
    from exporter.recording.record import options
    from exporter.recording.shard import placeholders, plan
    from exporter.recording.shard.run import Job
    from exporter.recording.storage import manifest

    first, last = options.setting(plan.parse_range, items, "--range", [], "")
    merging = options.setting(placeholders.parse_merge, merge, "--merge", [], "") if merge else None
    if target is None and "target" in placeholders.names([*words, *(merging or [])]):
        raise click.UsageError("{target} needs --target")
    root = options.data_root(str(out / options.ROOT))
    job = Job(command=words, out=out.absolute(), stagger=stagger, timeout=timeout, merge=merging)
    requested = plan.Plan(first=first, last=last, target=target, command=manifest.command_line(words))
    settings = options.from_environment(frozenset({"gpu", "cpu"}), gpus or "all")
    commands.exit_with(commands.shard(job, requested, settings, root, resume=resume))
