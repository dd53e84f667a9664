// The browser's half of the InfluxQL data source. It fills in the variables, and server.py does the rest.
import { from, startWith } from "rxjs";
import { toDataFrame } from "@grafana/data";
import { setDataSourceSrv, setRunRequest, setTemplateSrv } from "@grafana/runtime";
import { sceneGraph } from "@grafana/scenes";

window.queries = { running: 0, done: 0 };

function interpolate(text, scopedVars) {
  const keptForTheServer = { __interval: { value: "$__interval" }, __interval_ms: { value: "$__interval_ms" } };
  return sceneGraph.interpolate(scopedVars.__sceneObject.value.valueOf(), text, { ...scopedVars, ...keptForTheServer });
}

async function post(path, request) {
  window.queries.running++;
  try {
    const reply = await (await fetch(path, { method: "POST", body: JSON.stringify(request) })).json();
    if (reply.error) {
      console.error(reply.error);
      throw new Error(reply.error);
    }
    return reply.result;
  } finally {
    window.queries.running--;
    window.queries.done++;
  }
}

async function run(request) {
  const { range, scopedVars, intervalMs, targets: [target] } = request;
  const asked = { ...target, query: interpolate(target.query, scopedVars), from: +range.from, to: +range.to, intervalMs };
  try {
    const series = (await post("/frames", asked)).map(toDataFrame);
    return { request, timeRange: range, state: "Done", series };
  } catch ({ message }) {
    return { request, timeRange: range, state: "Error", series: [], errors: [{ message }] };
  }
}

export function connect() {
  const settings = { uid: "cluster-exporter", name: "cluster-exporter", type: "influxdb", meta: { id: "influxdb" } };
  const source = {
    ...settings,
    getRef: () => ({ uid: settings.uid, type: settings.type }),
    metricFindQuery: async (query, { scopedVars }) =>
      (await post("/names", { query: interpolate(query, scopedVars) })).map((text) => ({ text })),
  };
  setDataSourceSrv({ get: async () => source, getList: () => [settings], getInstanceSettings: () => settings });
  setTemplateSrv({ getVariables: () => [], replace: (text) => text, getAdhocFilters: () => [] });
  const loading = (request) => ({ request, timeRange: request.range, state: "Loading", series: [] });
  setRunRequest((_, request) => from(run(request)).pipe(startWith(loading(request))));
}
