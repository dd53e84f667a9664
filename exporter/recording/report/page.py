"""Puts the page together. Its tables are plain HTML, so they show even where scripts are blocked."""

import colorsys
import json
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from exporter import __version__
from exporter.core.errors import Failure
from exporter.recording.analysis import periods, use
from exporter.recording.analysis.devices import METRICS, Analysis, Device, Kind
from exporter.recording.analysis.periods import Periods
from exporter.recording.report import chart_data, formatting

_KINDS = {"idle": "Idle", "throttled": "Throttled", "full": "Near full memory", "gap": "No data"}
_COLOURS = ("#2563eb", "#ea580c", "#16a34a", "#c026d3", "#0891b2", "#dc2626", "#ca8a04", "#6d28d9")
_OTHER_COLOURS = {"host": "#475569", "command": "#0d9488"}
_PERIODS_LISTED = 500
_UNKNOWN = '<td class="none">&ndash;</td>'


def _plotly_js() -> str:
    if not (path := files(__package__) / "plotly/plotly.min.js").is_file():
        raise Failure(f"{path} is missing: reinstall cluster-exporter with pip, then run `monitor finalize`")
    return path.read_text("utf-8")


def _table(name: str, head: str, rows: Iterable[str]) -> str:
    return f'<div class="scroll"><table id="{name}"><thead>{head}</thead><tbody>{"".join(rows)}</tbody></table></div>'


def _headings(*names: str) -> str:
    return "".join(f"<th>{name}</th>" for name in names)


def _cells(*texts: str) -> str:
    return "".join(f"<td>{escape(text)}</td>" for text in texts)


class Page:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._run = analysis.run
        self._devices = analysis.devices
        self._periods = {device.name: periods.find(device) for device in self._devices}

    def html(self) -> str:
        own = files(__package__)
        command = self._run.command
        return Template((own / "report.html").read_text("utf-8")).substitute(
            run_id=escape(self._analysis.run_id),
            about=" · ".join(map(escape, self._about())),
            command=f'<pre id="command">{escape(command)}</pre>' if command else "",
            headline=self._headline(),
            notes="".join(f'<p class="note">{escape(note)}</p>' for note in self._analysis.notes),
            advice=self._advice(),
            statistics="".join(map(self._statistics, METRICS)),
            shards=self._shards(),
            periods=self._period_totals() + self._period_list(),
            idle=periods.IDLE_PERCENT,
            full=periods.FULL_PERCENT,
            version=__version__,
            data=json.dumps(self._data(), separators=(",", ":")).replace("<", "\\u003c"),
            style=(own / "report.css").read_text("utf-8"),
            script=(own / "report.js").read_text("utf-8"),
            plotly=_plotly_js(),
        )

    def _clock(self, elapsed: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
        zone = timezone(timedelta(seconds=self._run.utc_offset))
        return datetime.fromtimestamp(self._run.started + elapsed, zone).strftime(form)

    def _colour(self, device: Device) -> str:
        if device.kind != "gpu":
            return _OTHER_COLOURS[device.kind]
        if device.index < len(_COLOURS):
            return _COLOURS[device.index]
        parts = colorsys.hls_to_rgb(device.index * 0.382 % 1, 0.38, 0.5)  # by the golden angle: neighbours differ
        return "#" + "".join(f"{round(part * 255):02x}" for part in parts)

    def _label(self, device: Device) -> str:
        return f'<th scope="row"><i style="background:{self._colour(device)}"></i>{device.name}</th>'

    def _about(self) -> list[str]:
        run = self._run
        models = [device.model for device in self._devices if device.model]
        facts = [
            run.host,
            f"Slurm job {run.slurm_job}" if run.slurm_job else "",
            *(f"{models.count(model)} \N{MULTIPLICATION SIGN} {model}" for model in dict.fromkeys(models)),
            self._clock(0, "%Y-%m-%d %H:%M:%S %Z"),
            f"sampled every {run.interval:.4g} s",
        ]
        return [fact for fact in facts if fact]

    def _headline(self) -> str:
        summary, status = self._analysis.summary, self._run.exit_status
        tiles = [("duration", "Duration", formatting.duration(summary.duration_s), "")]
        if self._run.command:
            css_class = "" if status is None else "bad" if status else "good"
            tiles.append(("exit-status", "Exit status", formatting.exit_status(status), css_class))
        if summary.gpus:
            tiles.append(("energy", "GPU energy", formatting.total_energy(summary), ""))
        if busy := [found.mean for gpu in summary.gpus.values() if (found := gpu.statistics.get("utilization_pct"))]:
            tiles.append(("utilization", "Mean GPU utilization", f"{sum(busy) / len(busy):.0f} %", ""))
        if peaks := [found.peak for gpu in summary.gpus.values() if (found := gpu.statistics.get("memory_used_mb"))]:
            tiles.append(("memory", "Peak memory of a GPU", f"{max(peaks) / 1024:.1f} GiB", ""))
        return "".join(
            f'<div><dt>{label}</dt><dd id="{name}" class="{css_class}">{text}</dd></div>'
            for name, label, text, css_class in tiles
        )

    def _advice(self) -> str:
        items = "".join(f"<li>{escape(sentence)}</li>" for sentence in use.advice_for(self._analysis))
        heading = escape(use.advice_heading(self._run))
        return f'<section id="advice"><h2>{heading}</h2><ul>{items}</ul></section>' if items else ""

    def _statistics(self, kind: Kind) -> str:
        devices = [device for device in self._devices if device.kind == kind]
        if not devices:
            return ""
        groups = "".join(
            f'<th colspan="4">{metric.label} <small>{metric.unit}</small></th>' for metric in METRICS[kind]
        )
        figures = _headings("Mean", "Median", "P95", "Peak") * len(METRICS[kind])
        if kind == "gpu":
            groups, figures = groups + "<th>Energy</th>", figures + "<th></th>"
        rows = []
        for device in devices:
            row = self._label(device)
            for metric in METRICS[kind]:
                found = device.summary.statistics.get(metric.column)
                row += _cells(*metric.texts(found)) if found else _UNKNOWN * 4
            if kind == "gpu":
                row += _cells(formatting.watt_hours(device.summary.energy_wh, device.energy_complete))
            rows.append(f"<tr>{row}</tr>")
        return _table(f"{kind}-statistics", f"<tr><th></th>{groups}</tr><tr><th></th>{figures}</tr>", rows)

    def _shards(self) -> str:
        rows = []
        for span in self._run.shards:
            took = formatting.duration((span.end or self._analysis.duration) - span.start)
            cells = _cells(str(span.shard), span.gpu, span.seeds, self._clock(span.start), took)
            css_class = "good" if span.outcome == "done" else "bad"
            rows.append(f'<tr>{cells}<td class="{css_class}">{escape(span.outcome or "not known")}</td></tr>')
        head = f"<tr>{_headings('Shard', 'GPU', 'Seeds', 'Started', 'Duration', 'Outcome')}</tr>"
        return f"<section><h2>Shards</h2>{_table('shards', head, rows)}</section>" if rows else ""

    def _period_total(self, found: Periods | None) -> str:
        if not found:
            return _UNKNOWN
        if not found.number:
            return '<td class="none">never</td>'
        share = f"{found.seconds / self._analysis.duration:.1%}" if self._analysis.duration else "100%"
        count = f"{found.number:,} period{'s' * (found.number > 1)}"
        return f"<td>{formatting.duration(found.seconds)} <small>{share.replace('%', ' %')}, {count}</small></td>"

    def _period_totals(self) -> str:
        head = "".join(f'<th><i class="{kind}"></i>{label}</th>' for kind, label in _KINDS.items())
        rows = (
            f"<tr>{self._label(device)}{''.join(self._period_total(found.get(kind)) for kind in _KINDS)}</tr>"
            for device in self._devices
            if (found := self._periods[device.name])
        )
        return _table("period-totals", f"<tr><th></th>{head}</tr>", rows)

    def _period_list(self) -> str:
        by_kind = [
            (device, kind, found) for device in self._devices for kind, found in self._periods[device.name].items()
        ]
        # The longest of each device and kind come first, so that a rare kind is not crowded out.
        ranked = [
            (rank, period, device.name, kind, device)
            for device, kind, found in by_kind
            for rank, period in enumerate(sorted(found.longest, key=lambda period: period.start - period.end))
        ]
        listed = sorted(sorted(ranked)[:_PERIODS_LISTED], key=lambda entry: entry[1])
        rows = [
            f'<tr tabindex="0" data-start="{period.start}" data-end="{period.end}">{self._label(device)}'
            f'<td><i class="{kind}"></i>{_KINDS[kind]}</td>'
            f"{_cells(self._clock(period.start), formatting.duration(period.end - period.start), period.detail)}</tr>"
            for _, period, _, kind, device in listed
        ]
        number = sum(found.number for _, _, found in by_kind)
        title = "Each period" if len(rows) == number else f"The longest {len(rows)} of {number:,} periods"
        head = f"<tr>{_headings('', 'What', 'From', 'For', 'Detail')}</tr>"
        return f"<h3>{title} <small>click one to zoom to it</small></h3>{_table('periods', head, rows)}" if rows else ""

    def _data(self) -> dict[str, Any]:
        spans = chart_data.spans_per_device(len(self._devices))
        return {
            "start": self._run.started + self._run.utc_offset,  # the charts show the recording host's clock
            "duration": self._analysis.duration,
            "kinds": _KINDS,
            "metrics": {kind: [metric._asdict() for metric in metrics] for kind, metrics in METRICS.items()},
            "shards": [
                {
                    "lane": escape(f"GPU {span.gpu}"),
                    "label": escape(f"shard {span.shard}: {span.seeds}"),
                    "start": span.start,
                    "end": span.end or self._analysis.duration,
                    "outcome": escape(span.outcome or "not known"),
                }
                for span in self._run.shards
            ],
            "devices": [
                {
                    "name": device.name,
                    "kind": device.kind,
                    "colour": self._colour(device),
                    "periods": {kind: found.longest for kind, found in self._periods[device.name].items()},
                    **chart_data.series(device, spans),
                }
                for device in self._devices
            ],
        }
