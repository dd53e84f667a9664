// Reads from the page what a person would see on it.
import { VizPanel, sceneGraph } from "@grafana/scenes";

const panelsOf = (scene) => sceneGraph.findAllObjects(scene, (object) => object instanceof VizPanel);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function hasCurrentData(panel) {
  const queries = sceneGraph.getData(panel).state.$data; // the transformer keeps an old time range with no rows
  const { state, timeRange } = queries.state.data ?? {};
  const current = timeRange && +timeRange.to === +sceneGraph.getTimeRange(panel).state.value.to;
  return current && (state === "Done" || state === "Error");
}

// Waits until every panel has its data, and the page has stopped changing.
export async function settled(scene) {
  let before = null;
  for (let tries = 0; tries < 150; tries++) {
    await pause(200);
    await document.fonts.ready;
    await new Promise(requestAnimationFrame);
    const ready = !window.queries.running && panelsOf(scene).every(hasCurrentData);
    const now = ready ? `${window.queries.done} ${document.body.innerHTML}` : null;
    if (now && now === before) return;
    before = now;
  }
  const waiting = panelsOf(scene).filter((panel) => !hasCurrentData(panel));
  throw new Error(`the page has not settled: ${waiting.map((panel) => panel.state.title)}`);
}

// Whether a box around the text cuts it. Rows and legends may scroll up and down, but nothing may scroll sideways.
function isClipped(text, panel) {
  const range = document.createRange();
  range.selectNodeContents(text);
  const own = range.getBoundingClientRect();
  for (let box = text.parentElement; own.width && panel.contains(box); box = box.parentElement) {
    const isCell = ["gridcell", "columnheader"].includes(box.role);
    const { left, right, top, bottom } = box.getBoundingClientRect();
    const bounds = isCell || box === panel || getComputedStyle(box).overflowX !== "visible";
    if (bounds && (own.left < left - 1 || own.right > right + 1)) return true;
    if (isCell && (own.top < top - 2 || own.bottom > bottom + 2)) return true;
  }
  return false;
}

function clippedTexts(panel) {
  const walker = document.createTreeWalker(panel, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) {
    if (isClipped(walker.currentNode, panel)) texts.push(walker.currentNode.textContent);
  }
  // A table draws only the columns in view, so one that is out of view leaves no text to measure.
  const table = panel.querySelector('[role="grid"]');
  if (table && table.scrollWidth > table.clientWidth + 1) texts.push("(columns beyond the right edge)");
  return texts;
}

// The share of a graph's canvas that is drawn on.
function ink(panel) {
  const canvas = panel.querySelector("canvas");
  if (!canvas) return 0;
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let drawn = 0;
  for (let alpha = 3; alpha < data.length; alpha += 4) drawn += data[alpha] > 128;
  return (4 * drawn) / data.length;
}

const links = (element) => [...element.querySelectorAll('a[href^="/d/"]')].map((link) => link.getAttribute("href"));

function describe(panel) {
  const element = document.querySelector(`[data-viz-panel-key="${panel.state.key}"]`);
  const figure = element.querySelector("[data-figure]");
  const { series } = sceneGraph.getData(panel).state.data;
  return {
    title: element.querySelector("h2").textContent,
    type: panel.state.pluginId,
    top: element.getBoundingClientRect().top,
    text: figure?.textContent ?? element.textContent,
    colour: figure?.dataset.figure ?? "",
    empty: !series.some((frame) => frame.length) || Boolean(element.querySelector("[data-empty]")),
    ink: ink(element),
    clipped: clippedTexts(element),
    links: links(element),
  };
}

export function inspect(scene) {
  const page = document.getElementById("dashboard");
  return {
    panels: panelsOf(scene).map(describe),
    links: links(page),
    height: Math.ceil(page.getBoundingClientRect().height),
  };
}
