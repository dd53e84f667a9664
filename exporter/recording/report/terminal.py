"""The summary in the terminal: a table, and the advice."""

from rich import box
from rich.console import Console
from rich.table import Table

from exporter.recording.analysis import use
from exporter.recording.analysis.devices import METRICS, Analysis
from exporter.recording.report import formatting
from exporter.recording.storage.manifest import printable


def summary_table(analysis: Analysis) -> str:
    facts = [analysis.run_id, f"duration {formatting.duration(analysis.duration)}"]
    if analysis.run.command:
        facts.append(f"exit status {formatting.exit_status(analysis.run.exit_status)}")
    if analysis.summary.gpus:
        facts.append(f"GPU energy {formatting.total_energy(analysis.summary)}")
    table = Table("Device", "", box=box.SIMPLE_HEAD, show_edge=False)
    for heading in ("Mean", "Median", "P95", "Peak", "Energy"):
        table.add_column(heading, justify="right")
    for device in analysis.devices:
        name, summary = device.name, device.summary
        energy = "" if summary.energy_wh is None else formatting.watt_hours(summary.energy_wh, device.energy_complete)
        if not summary.statistics:
            table.add_row(name, "no samples")
        for metric in METRICS[device.kind]:
            if found := summary.statistics.get(metric.column):
                table.add_row(name, f"{metric.label}, {metric.unit}", *metric.texts(found), energy)
                name = energy = ""
    with (output := console()).capture() as captured:
        output.print(", ".join(facts), style="bold", soft_wrap=True)
        if analysis.devices:
            output.print(table)
        if sentences := use.advice_for(analysis):
            output.print(f"\n{printable(use.advice_heading(analysis.run))}:", style="bold", soft_wrap=True)
            output.print("\n".join(f"- {sentence}" for sentence in sentences), soft_wrap=True)
    return captured.get().rstrip("\n")


def console() -> Console:
    """Writes to stderr, and interprets no markup."""
    return Console(stderr=True, markup=False, emoji=False, highlight=False)
