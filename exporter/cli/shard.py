"""`cluster-exporter shard`."""

from pathlib import Path

import click

from exporter.cli.options import Duration

_EXAMPLES = """\b
In COMMAND, and in its environment:
  {gpu}     SHARD_GPU      its GPU, also in CUDA_VISIBLE_DEVICES or the like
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
      -- python generate.py --seeds {seeds} --keep {target} --out {out}
  cluster-exporter shard --resume --out data"""


@click.command("shard", epilog=_EXAMPLES, context_settings={"allow_interspersed_args": False})
@click.option("--range", "items", metavar="A-B", help="The items to divide, both ends included.")
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder for the shards' output, the logs and the report.",
)
@click.option("--gpus", metavar="IDS", help="The GPU indices or UUIDs to use. Default: all in this job.")
@click.option("--target", type=click.IntRange(0, 10**18), metavar="N", help="A number to divide among the shards.")
@click.option("--stagger", type=Duration(), help="Time between the shards' starts.")
@click.option("--timeout", type=Duration(), help="The time limit for each shard.")
@click.option("--merge", metavar="CMD", help="Run this command, without a shell, when all shards have succeeded.")
@click.option(
    "--resume", is_flag=True, help="Run only the shards in DIR that are not done. Without COMMAND, as last time."
)
@click.argument("words", metavar="[-- COMMAND...]", nargs=-1)
def command(
    items: str | None,
    out: Path,
    gpus: str | None,
    target: int | None,
    stagger: float | None,
    timeout: float | None,
    merge: str | None,
    resume: bool,
    words: tuple[str, ...],
) -> None:
    """Run a copy of a command on each GPU, with its share of a range."""
    from exporter.recording import commands
    from exporter.recording.record import options
    from exporter.recording.shard import invocation, placeholders, plan
    from exporter.recording.shard.run import Job
    from exporter.recording.storage import manifest

    merging = options.setting(placeholders.parse_merge, merge, "--merge", [], "") if merge else None
    root, out = options.data_root(str(out / options.ROOT)), out.absolute()
    if items is None or not words:
        if not (earlier := plan.load(out) if resume else None):
            missing = " and ".join(["--range"] * (items is None) + ["a command after --"] * (not words))
            raise click.UsageError(f"{out} has no run to resume: " * resume + f"give {missing}")
        items = f"{earlier.first}-{earlier.last}" if items is None else items
        target = earlier.target if target is None else target
        if not words:
            before = invocation.recall(out, earlier)
            words, gpus = tuple(before.command), gpus or before.gpus
            merging = before.merge or None if merge is None else merging
            stagger = before.stagger if stagger is None else stagger
            timeout = before.timeout if timeout is None else timeout
            if before.folder:
                invocation.enter(before.folder)
    first, last = options.setting(plan.parse_range, items, "--range", [], "")
    if target is None and "target" in placeholders.names([*words, *(merging or [])]):
        raise click.UsageError("{target} needs --target")
    job = Job(command=words, out=out, stagger=stagger or 0, timeout=timeout, merge=merging)
    settings = options.from_environment(frozenset({"gpu", "cpu"}), gpus or "all")
    requested = plan.Plan(first=first, last=last, target=target, command=manifest.command_line(words))
    commands.exit_with(commands.shard(job, requested, settings, root, resume=resume))
