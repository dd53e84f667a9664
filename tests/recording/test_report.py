"""The report in a real browser with no network."""

import shlex

import pytest

from tests.recording.recordings import bundle_of, finalize, sample, write
from tests.support.program import eventually

HOSTILE = (
    "</script></pre><img src=x onerror='document.title=1'><script>document.title=1</script><!-- $data ${style} &amp;"
)


@pytest.fixture
def page(browser):
    def show(bundle):
        browser.open(bundle / "report.html")
        browser.evaluate("drawn")
        assert browser.requests == [(bundle / "report.html").as_uri()]
        return browser

    yield show
    assert browser.errors == []


def texts(tab, selector):
    return tab.evaluate(f"[...document.querySelectorAll({selector!r})].map(each => each.textContent)")


def traces(tab, kind, name):
    return tab.evaluate(f"charts.data.filter(trace => trace.meta?.{kind} == {name!r})")


def strokes(tab):
    """How many separate lines each chart has on the screen."""
    count = "[...plot.querySelectorAll('path.js-line')].filter(path => path.getTotalLength() > 50).length"
    return tab.evaluate(f"[...charts.querySelectorAll('.scatterlayer')].map(plot => {count})")


def test_figures_and_charts_of_eight_gpus(program, page, tmp_path):
    def load(gpu, second):
        return sample(10 * gpu + 20, 1024 * (gpu + 1), 360 if second < 80 else 720)

    write(tmp_path, 100, load, gpus=8, command="train", exit_status=0)
    tab = page(finalize(program, tmp_path))
    assert texts(tab, "dd") == ["1 min 40 s", "0", "96.00 Wh", "55 %", "8.0 GiB"]
    assert texts(tab, "#gpu-statistics tbody tr:nth-child(3) > *") == [
        *("GPU 2", *["40"] * 4, *["3.0"] * 4),
        *("435", "360", "720", "720", *["60"] * 4, "12.00 Wh"),
    ]
    assert strokes(tab) == [8] * 4
    assert len({trace["line"]["color"] for trace in traces(tab, "line", "power_w")}) == 8
    tab.evaluate("document.querySelectorAll('#devices button')[5].click()")
    eventually(lambda: strokes(tab) == [1] * 4)
    assert set(traces(tab, "line", "utilization_pct")[0]["y"]) == {70}


def test_a_gap_breaks_its_own_line_and_moves_nothing(program, page, tmp_path):
    def load(gpu, second):
        return None if gpu == 0 and 40 <= second < 50 else sample(second)

    write(tmp_path, 100, load, gpus=2, utc_offset=3600)
    tab = page(finalize(program, tmp_path))
    assert strokes(tab) == [3] * 4
    broken = traces(tab, "line", "utilization_pct")[0]
    assert broken["x"][broken["y"].index(50)] == "2026-03-04T06:00:50.000"
    assert len(traces(tab, "lane", "gap")[0]["x"]) == 1


def test_a_peak_shows_in_a_long_run_and_zooming_finds_its_second(program, page, tmp_path):
    def load(_, second):
        return sample(power=650, throttle="power") if second == 7000 else sample()

    write(tmp_path, 10_000, load)
    tab = page(finalize(program, tmp_path))
    assert max(y for y in traces(tab, "band", "power_w")[0]["y"] if y) == 650
    assert tab.evaluate("charts.layout.yaxis4.range")[1] > 650
    whole = tab.evaluate("view")
    box = tab.evaluate("charts.querySelector('.nsewdrag[data-subplot=xy3]').getBoundingClientRect().toJSON()")
    y = box["y"] + 50
    for kind, part in (("Pressed", 0.68), ("Moved", 0.70), ("Moved", 0.72), ("Released", 0.72)):
        tab.mouse(kind, box["x"] + part * box["width"], y)
    eventually(lambda: tab.evaluate("view") == pytest.approx([6814, 7218], abs=20))
    line = traces(tab, "line", "power_w")[0]
    assert line["x"][line["y"].index(650)] == "2026-03-04T06:56:40.000"

    def double_click():
        for clicks in (1, 2):
            for kind in ("Pressed", "Released"):
                tab.mouse(kind, box["x"] + 99, y, clicks)
        return tab.evaluate("view") == whole

    eventually(double_click)
    tab.evaluate("document.querySelector('#periods tbody tr').click()")
    assert tab.evaluate("view") == [6975, 7026]


def test_a_command_line_full_of_html_stays_text(program, gpus, page):
    gpus.set(0, model="<b>A100</b>")
    done = program.run("monitor", "run", "-b", "gpu,cpu", "true", HOSTILE, "\x1b[31m\udcff", env=gpus.env)
    bundle = bundle_of(done.stdout)
    tab = page(bundle)
    assert texts(tab, "#command") == [shlex.join(["true", HOSTILE, r"\x1b[31m\xff"])]
    assert "<b>A100</b>" in texts(tab, "header p")[0]
    assert bundle.name.endswith(tab.evaluate("document.title"))
    assert texts(tab, "img, header b") == []
    assert set(traces(tab, "line", "utilization_pct")[0]["y"]) == {97}


def test_each_shard_shows_on_its_gpu(program, gpus, page):
    gpus.cards(3)
    done = program.run(
        "shard", "--range", "0-9", "--gpus", "2,0", "--out", "out", "test", "{gpu}", "=", "2", env=gpus.env
    )
    tab = page(bundle_of(done.stdout))
    (bars,) = traces(tab, "lane", "shards")
    lanes = tab.evaluate("charts.layout.yaxis.ticktext")
    assert {lanes[lane]: text for lane, text in zip(bars["y"], bars["text"], strict=True)} == {
        "GPU 2": "shard 0: 0-4",
        "GPU 0": "shard 1: 5-9, exit status 1",
    }
    assert texts(tab, "#shards td:last-child") == ["done", "exit status 1"]


def test_a_report_with_nothing_to_draw(program, no_gpu, page):
    tab = page(bundle_of(program.run("monitor", "run", "true", env=no_gpu).stdout))
    assert texts(tab, "#exit-status") == ["0"]
    assert "No GPU was recorded" in texts(tab, ".note")[0]
