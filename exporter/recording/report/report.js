"use strict";
// One figure, so that all panels share one time axis. Each zoom draws again with as much detail as fits.

const data = JSON.parse(document.getElementById("data").textContent);
const charts = document.getElementById("charts");
const style = getComputedStyle(document.body);
const themed = name => style.getPropertyValue(`--${name}`).trim();

const PANEL = 150, LANE = 22, TITLE = 40, MARGIN = {l: 64, r: 12, t: 0, b: 44};
const WHOLE = [-0.004 * data.duration, Math.max(data.duration, 0.1) * 1.004];
const TITLES = {gpu: "GPU", host: "Host", command: "Command"};
let view = WHOLE;  // seconds since the start
let alone = null;  // the one device that is shown

const stamp = seconds => new Date((data.start + seconds) * 1000).toISOString().slice(0, -1);
const seconds = text => {
  const [day, time = "00"] = text.split(/[ T]/);
  const [hour, minute = 0, second = 0] = time.split(":").map(Number);
  return Date.parse(day) / 1000 + hour * 3600 + minute * 60 + second - data.start;
};

// The points in view, joined into steps of some pixels. A gap or an unknown value becomes a null, which breaks the line.
function points(device, metric) {
  const {mean, least = mean, greatest = mean} = device.metrics[metric.column];
  const times = device.times, resumed = new Set(device.resumed);
  const from = Math.max(0, times.findLastIndex(time => time < view[0]));
  const after = times.findIndex(time => time > view[1]);
  const to = after < 0 ? times.length : after + 1;
  const room = Math.max(100, charts.clientWidth / 3);
  const width = to - from > 2 * room ? (view[1] - view[0]) / room : 0;
  const out = {x: [], mean: [], least: [], greatest: [], joined: width > 0 || least !== mean};
  const add = (time, ...values) => {
    out.x.push(stamp(time));
    ["mean", "least", "greatest"].forEach((name, place) => out[name].push(values[place] ?? null));
  };
  for (let first = from, next; first < to; first = next) {
    const together = place => width > 0 && place < to && !resumed.has(place)
      && Math.floor(times[place] / width) === Math.floor(times[first] / width)
      && (mean[place] === null) === (mean[first] === null);
    for (next = first + 1; together(next); next++);
    const average = values => values.slice(first, next).reduce((sum, value) => sum + value) / (next - first);
    if (resumed.has(first) && first > from) add((times[first - 1] + times[first]) / 2);
    if (mean[first] === null) add(times[first]);
    else add(average(times), average(mean), Math.min(...least.slice(first, next)), Math.max(...greatest.slice(first, next)));
  }
  return out;
}

// One closed outline for each unbroken stretch, so that no shading crosses a gap.
function band(line) {
  const x = [], y = [];
  for (let first = 0, next; first < line.x.length; first = next + 1) {
    next = line.mean.indexOf(null, first);
    if (next < 0) next = line.x.length;
    const along = line.x.slice(first, next);
    x.push(...along, ...[...along].reverse(), null);
    y.push(...line.greatest.slice(first, next), ...line.least.slice(first, next).reverse(), null);
  }
  return {x, y};
}

function metricTraces(devices, metric, yaxis) {
  const bands = [], lines = [];
  for (const device of devices) {
    const line = points(device, metric), shown = `:.${metric.decimals}f}`;
    const common = {type: "scatter", yaxis, name: device.name};
    const lone = place => (line.mean[place - 1] ?? null) === null && (line.mean[place + 1] ?? null) === null;
    const dotted = line.x.length <= 40 || line.mean.some((value, place) => value !== null && lone(place));
    if (line.joined) {
      const translucent = alpha => `rgba(${device.colour.match(/\w\w/g).map(hex => parseInt(hex, 16))},${alpha})`;
      bands.push({
        ...common, ...band(line), meta: {band: metric.column}, mode: "lines", hoverinfo: "skip", fill: "toself",
        fillcolor: translucent(devices.length > 2 ? 0.05 : 0.16), line: {color: translucent(0.55), width: 0.8},
      });
    }
    lines.push({
      ...common, x: line.x, y: line.mean, meta: {line: metric.column}, mode: dotted ? "lines+markers" : "lines",
      line: {color: device.colour, width: devices.length > 2 ? 1.3 : 1.7},
      marker: {size: line.x.map((_, place) => line.x.length <= 40 || lone(place) ? 5 : 0), opacity: 1, line: {width: 0}},
      customdata: line.least.map((least, place) => [least, line.greatest[place]]),
      hovertemplate: `%{y${shown} ${metric.unit}` + (line.joined ? ` (%{customdata[0]${shown} to %{customdata[1]${shown})` : ""),
    });
  }
  return {traces: [...bands, ...lines], joined: bands.length > 0};
}

// A lane for each GPU, with its shards and its periods as bars. The shortest is still wide enough to see.
function laneTraces(lanes) {
  const thinnest = 1.5 * (view[1] - view[0]) / charts.clientWidth;
  const bars = (items, more) => ({
    type: "bar", orientation: "h", xaxis: "x2", yaxis: "y", hoverinfo: "skip",
    y: items.map(item => lanes.indexOf(item.lane)), base: items.map(item => stamp(item.start)),
    x: items.map(item => 1000 * Math.max(item.end - item.start, thinnest)), ...more,
  });
  const shards = data.shards.filter(shard => lanes.includes(shard.lane));
  const done = (yes, no) => shards.map(shard => shard.outcome === "done" ? yes : no);
  const traces = [bars(lanes.map(lane => ({lane, start: 0, end: data.duration})), {width: 0.8, marker: {color: "#f1f5f9"}})];
  if (shards.length) {
    traces.push(bars(shards, {
      meta: {lane: "shards"}, width: 0.58, offset: -0.4, marker: {color: done("#dcfce7", "#ffe4e6"), line: {color: done("#4ade80", "#fb7185"), width: 1}},
      text: shards.map(shard => shard.label + (shard.outcome === "done" ? "" : `, ${shard.outcome}`)),
      textposition: "auto", insidetextanchor: "start", textangle: 0, constraintext: "none", textfont: {color: themed("ink"), size: 11},
    }));
  }
  // Throttling and full memory share a lane's height, since they often come together.
  const [top, height] = data.shards.length ? [0.2, 0.2] : [-0.4, 0.8];
  const parts = {idle: [0, 1], throttled: [0, 0.5], full: [0.5, 0.5], gap: [0, 1]};
  for (const [kind, [offset, share]] of Object.entries(parts)) {
    const items = data.devices.filter(device => lanes.includes(device.name))
      .flatMap(device => (device.periods[kind] ?? []).map(([start, end]) => ({lane: device.name, start, end})));
    if (items.length) {
      traces.push(bars(items, {meta: {lane: kind}, offset: top + offset * height, width: share * height, marker: {color: themed(kind), line: {width: 0}}}));
    }
  }
  return traces;
}

// The same at every zoom, and for memory up to all there is, so that height means fullness.
function valueAxis(devices, metric, nticks) {
  if (metric.unit === "°C") return {nticks};
  const tops = devices.map(device => {
    const {mean, greatest = mean} = device.metrics[metric.column];
    return Math.max(...greatest, metric.unit === "GiB" ? device.capacity ?? 0 : 0);
  });
  const top = metric.unit === "%" ? 100 : Math.max(...tops) || 1;
  return {nticks, range: [-0.03 * top, 1.05 * top]};
}

function draw() {
  const shown = data.devices.filter(device => !alone || device === alone || (device.kind === "gpu") !== (alone.kind === "gpu"));
  const lanes = [...new Set([
    ...shown.filter(device => device.kind === "gpu").map(device => device.name),
    ...data.shards.map(shard => shard.lane).filter(lane => !data.devices.some(device => device.name === lane)),
  ])];
  const panels = [];
  if (lanes.length) {
    const key = Object.entries(data.kinds).map(([kind, label]) => `<span style="color:${themed(kind)}">■</span> ${label.toLowerCase()}`);
    panels.push({
      title: `<b>${data.shards.length ? "Shards and periods" : "Periods"}</b>    ${key.join("    ")}`,
      height: lanes.length * (data.shards.length ? 1.5 * LANE : LANE), traces: laneTraces(lanes), below: 30,
      axis: {anchor: "x2", range: [lanes.length - 0.5, -0.5], tickvals: lanes.map((_, place) => place), ticktext: lanes, showgrid: false, zeroline: false},
    });
  }
  for (const [kind, metrics] of Object.entries(data.metrics)) {
    for (const metric of metrics) {
      const devices = shown.filter(device => device.kind === kind && device.metrics[metric.column]);
      if (!devices.length) continue;
      panels.push({
        title: `<b>${TITLES[kind]} ${metric.label.replace(/^[A-Z][a-z]/, start => start.toLowerCase())}</b>  ${metric.unit}`,
        height: kind === "gpu" ? PANEL : 0.6 * PANEL,
        axis: valueAxis(devices, metric, kind === "gpu" ? 6 : 4),
        ...metricTraces(devices, metric, panels.length ? `y${panels.length + 1}` : "y"),
      });
    }
  }
  document.getElementById("reduced").hidden = !panels.some(panel => panel.joined);
  return Plotly.react(charts, panels.flatMap(panel => panel.traces), layout(panels), {
    responsive: true, displayModeBar: false, doubleClick: false, showTips: false,
  });
}

function layout(panels) {
  const height = panels.reduce((sum, panel) => sum + TITLE + panel.height + (panel.below ?? 0), 0);
  const range = view.map(stamp), grid = {gridcolor: "#eef2f6", zerolinecolor: themed("rule")};
  const made = {
    height: height + MARGIN.b, margin: MARGIN, showlegend: false, barmode: "overlay", annotations: [],
    font: {family: style.fontFamily, size: 11.5, color: themed("quiet")},
    hovermode: "x unified", hoverlabel: {bgcolor: "#fff", bordercolor: themed("rule"), font: {color: themed("ink")}},
    xaxis: {
      ...grid, type: "date", range, anchor: "free", position: 0, hoverformat: "%Y-%m-%d %H:%M:%S",
      spikemode: "across", spikethickness: 1, spikedash: "dot", spikecolor: themed("quiet"),
    },
  };
  // The lanes repeat the times, which are otherwise a screen further down.
  if (panels[0]?.below) made.xaxis2 = {type: "date", range, matches: "x", anchor: "y", showgrid: false};
  let top = height;
  panels.forEach((panel, place) => {
    top -= TITLE;
    made[place ? `yaxis${place + 1}` : "yaxis"] = {
      ...grid, ...panel.axis, fixedrange: true, ticklabelstandoff: 6, domain: [Math.max(0, top - panel.height) / height, top / height],
    };
    made.annotations.push({
      text: panel.title, xref: "paper", yref: "paper", x: 0, y: top / height, xanchor: "left", yanchor: "bottom",
      yshift: 2, showarrow: false, font: {size: 12.5, color: themed("ink")},
    });
    top -= panel.height + (panel.below ?? 0);
  });
  return made;
}

function zoom(range) {
  view = range;
  return draw();
}

function addButtons() {
  const gpus = data.devices.filter(device => device.kind === "gpu");
  if (gpus.length < 2) return;
  const buttons = gpus.map(device => {
    const button = document.createElement("button");
    button.appendChild(document.createElement("i")).style.background = device.colour;
    button.append(device.name);
    button.onclick = () => {
      alone = alone === device ? null : device;
      buttons.forEach((each, place) => each.setAttribute("aria-pressed", !alone || gpus[place] === alone));
      draw();
    };
    return button;
  });
  document.getElementById("devices").append(...buttons);
  document.querySelector("#over-time h2 small").append(", click a GPU to see it alone");
}

async function start() {
  if (!data.devices.some(device => device.times.length) && !data.shards.length) {
    document.getElementById("over-time").hidden = true;
    return;
  }
  addButtons();
  await draw();
  charts.on("plotly_relayout", change => {
    if (Object.keys(change).some(key => key.includes(".range"))) zoom(charts.layout.xaxis.range.map(seconds));
  });
  charts.on("plotly_doubleclick", () => zoom(WHOLE));
  for (const row of document.querySelectorAll("#periods tbody tr")) {
    const from = Number(row.dataset.start), to = Number(row.dataset.end);
    const margin = Math.max(to - from, data.duration / 400, 0.1);
    row.onclick = () => zoom([from - margin, to + margin]).then(() => charts.parentElement.scrollIntoView());
    row.onkeydown = event => event.key === "Enter" && row.click();
  }
}

const drawn = start();
