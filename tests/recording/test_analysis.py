import re

import pytest

from exporter.core.errors import Failure
from exporter.recording.analysis import periods
from exporter.recording.analysis.devices import analyse
from exporter.recording.report import chart_data
from exporter.recording.report.page import Page
from exporter.recording.storage import manifest
from exporter.recording.summary import Statistics
from tests.recording.recordings import sample, write


def analysed(folder):
    return analyse(folder, manifest.load(folder))


def edited(folder, change, encoding="utf-8"):
    path = folder / "gpu_metrics.csv"
    path.write_bytes(change(path.read_text()).encode(encoding))
    return analysed(folder)


def ramp(gpu, second):
    return sample(utilization=second + 1, power=100.5 + gpu)


def test_statistics(tmp_path):
    gpu = analysed(write(tmp_path, 99, ramp)).summary.gpus[0]
    assert gpu.statistics["utilization_pct"] == Statistics(mean=50.5, median=51, p95=96, peak=100)
    assert (gpu.samples, gpu.model) == (100, "NVIDIA A100-SXM4-80GB")


@pytest.mark.parametrize(("counter", "seconds", "complete"), [(True, 100, True), (False, 79, False)])
def test_a_counter_spans_a_gap_and_power_does_not(tmp_path, counter, seconds, complete):
    folder = write(tmp_path, 100, lambda _, second: None if 40 <= second < 60 else sample(power=360), counter=counter)
    summary = analysed(folder).summary
    assert (summary.energy_wh, summary.energy_complete) == (pytest.approx(seconds / 10), complete)


@pytest.mark.parametrize(
    ("counters", "power", "joules", "complete"),
    [
        (["9", "9", "9.5"], "", 0.5, True),
        (["9", "", "12"], "", 3, True),
        (["9", "9.5", "0.2", "0.7"], "", 1, False),
        (["900", "1000", "5", "105"], "100", 300, False),
        (["", "", ""], "100", 200, True),
        (["", "", ""], "", None, False),
    ],
)
def test_energy(tmp_path, counters, power, joules, complete):
    rows = [f"{second},0,{second},{counter},{power}\n" for second, counter in enumerate(counters)]
    (tmp_path / "gpu_metrics.csv").write_text(
        "timestamp_epoch,gpu_index,elapsed_s,energy_counter_j,power_w\n" + "".join(rows)
    )
    summary = analysed(tmp_path).summary
    assert (summary.energy_wh, summary.energy_complete) == (joules and pytest.approx(joules / 3600), complete)


@pytest.mark.parametrize("sampled", [range(20, 101), range(81)])
def test_energy_is_incomplete_without_the_start_or_the_end(tmp_path, sampled):
    summary = analysed(write(tmp_path, 100, lambda _, second: sample(power=360) if second in sampled else None)).summary
    assert (summary.energy_wh, summary.energy_complete) == (pytest.approx(8), False)


def test_power_is_integrated_between_its_samples(tmp_path):
    folder = write(tmp_path, 10, lambda _, second: sample(power=72 * second), counter=False)
    assert analysed(folder).summary.energy_wh == pytest.approx(1)


def test_a_reader_slower_than_the_interval_leaves_no_gaps(tmp_path):
    summary = analysed(write(tmp_path, 100, lambda *_: sample(power=360), counter=False, interval=0.2)).summary
    assert (summary.energy_wh, summary.energy_complete) == (pytest.approx(10), True)


def test_periods(tmp_path):
    def load(_, second):
        if 20 <= second < 25 or second > 90:
            return None
        throttle = {40: "power", 41: "power+thermal"}.get(second, "none")
        return sample(
            5 if 10 <= second < 30 or second == 50 else 6, 77824 if second == 60 else 77823, throttle=throttle
        )

    found = periods.find(analysed(write(tmp_path, 100, load)).devices[0])
    assert {kind: each.longest for kind, each in found.items()} == {
        "idle": [(10, 20, ""), (25, 30, "")],
        "throttled": [(40, 42, "power, thermal")],
        "full": [(60, 61, "up to 95.0 %")],
        "gap": [(20, 25, ""), (91, 100, "")],
    }


def test_a_long_run_is_reduced_with_its_peaks_and_gaps(tmp_path):
    def load(_, second):
        return None if second == 3001 else sample(power={1234: 700, 4321: 9}.get(second, 200))

    data = chart_data.series(analysed(write(tmp_path, 5000, load)).devices[0], spans=50)
    power, (resumed,) = data["metrics"]["power_w"], data["resumed"]
    assert len(data["times"]) <= 55
    assert (max(power["greatest"]), min(power["least"])) == (700, 9)
    assert data["times"][power["greatest"].index(700)] == pytest.approx(1234, abs=100)
    assert data["times"][resumed - 1] < 3001 < data["times"][resumed]


def test_a_folder_of_the_script_is_read(tmp_path):
    epochs = [1000, 1005, 1011, 1016, 1021, 1060, 1065]
    rows = "".join(f"x,{epoch},3,{100 * place},1000,{10 * place}\n" for place, epoch in enumerate(epochs))
    header = "timestamp_iso,timestamp_epoch,gpu_index,memory_used_mb,memory_total_mb,memory_util_pct\n"
    (tmp_path / "gpu_metrics.csv").write_text(header + rows)
    found = analysed(tmp_path)
    assert (found.summary.duration_s, found.summary.energy_wh) == (65, None)
    assert found.summary.gpus[3].statistics == {"memory_used_mb": Statistics(mean=300, median=300, p95=600, peak=600)}
    assert periods.find(found.devices[0])["gap"].longest == [(26, 60, "")]
    assert "GPU 3" in Page(found).html()


def upside_down(text):
    header, *rows = text.splitlines()
    return "\n".join([header, *reversed(rows)])


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (lambda text: text.replace("\n", "\r\n"), "utf-8-sig"),
        (lambda text: text.replace(",", "\t"), "utf-16"),
        (lambda text: "sep=;\n" + text.replace(",", ";").replace(".", ","), "cp1252"),
        (lambda text: "Läufe\n\n" + text.upper().replace(",", ", ") + ",,,\n", "cp1252"),
        (lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text), "utf-8"),
        (lambda text: text.replace(",", ";").replace("throttle", "throttle;note, free"), "utf-16-le"),
        (lambda text: "GPUs, by timestamp_epoch\n" + text.replace(",", "   |   "), "utf-16-be"),
        (lambda text: text.replace(",", "\t").replace("timestamp_epoch", '"Timestamp (epoch)"'), "utf-8"),
        (lambda text: text.replace(",", " " * 60 + ";").replace("timestamp_epoch", "timestamp, epoch"), "utf-8"),
        (lambda text: text + text, "utf-8"),
        (upside_down, "utf-8"),
    ],
)
def test_a_file_as_a_spreadsheet_saves_it(tmp_path, change, encoding):
    found = edited(write(tmp_path, 9, ramp, gpus=2), change, encoding)
    assert found.notes == []
    assert found.summary.energy_wh == pytest.approx(9 * 202 / 3600)
    assert [gpu.statistics["utilization_pct"].mean for gpu in found.summary.gpus.values()] == [5.5, 5.5]


@pytest.mark.parametrize("tail", ["2026-03-04T05:00:10+00:00,1772600410,0,20480,81920,25,10.000,9", "\0" * 300_000])
def test_what_a_crash_leaves_at_the_end_is_left_out_and_named(tmp_path, tail):
    found = edited(write(tmp_path, 9, ramp), lambda text: text + tail)
    assert found.summary.gpus[0].samples == 10
    assert "the first is line 12" in found.notes[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace(",20480,", ",20.480,"), "line 2, with memory_used_mb '20.480'"),
        (lambda text: text.partition("\n")[2], "has no header"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(tmp_path, change, message):
    with pytest.raises(Failure, match=message):
        edited(write(tmp_path, 9, ramp), change)


def test_a_later_format_is_refused(tmp_path):
    with pytest.raises(Failure, match="format version 2, and this release reads 1"):
        analysed(write(tmp_path, 1, ramp, version=2))
