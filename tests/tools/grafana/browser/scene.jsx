// Turns a dashboard's JSON into the objects of Grafana's Scenes.
import React from "react";
import * as scenes from "@grafana/scenes";
import { Icon, LinkButton } from "@grafana/ui";

function variable(json) {
  const shared = {
    name: json.name,
    label: json.label,
    description: json.description,
    hide: json.hide,
    skipUrlSync: json.skipUrlSync,
    value: json.current?.value ?? "",
    text: json.current?.text ?? "",
    isMulti: json.multi,
    includeAll: json.includeAll,
    defaultToAll: Boolean(json.includeAll),
    allValue: json.allValue,
  };
  if (json.type === "datasource") return new scenes.DataSourceVariable({ ...shared, pluginId: json.query });
  if (json.type === "textbox") return new scenes.TextBoxVariable(shared);
  if (json.type === "custom") return new scenes.CustomVariable({ ...shared, query: json.query });
  const { query, datasource, sort, refresh, regex, staticOptionsOrder } = json;
  const staticOptions = json.staticOptions?.map(({ text, value }) => ({ label: text, value }));
  return new scenes.QueryVariable({ ...shared, query, datasource, sort, refresh, regex, staticOptions, staticOptionsOrder });
}

// The menu of a dashboard, or with `icons` the links beside a panel's title.
class Links extends scenes.SceneObjectBase {
  _variableDependency = new scenes.VariableDependencyConfig(this, { statePaths: ["links"] });

  static Component = ({ model }) => {
    const { links, icons } = model.useState();
    scenes.sceneGraph.getTimeRange(model).useState();
    return links.map(({ title, url }) => {
      const href = scenes.sceneGraph.interpolate(model, url);
      return icons ? (
        <a key={title} href={href} title={title} style={{ padding: "4px 8px" }}><Icon name="external-link-alt" /></a>
      ) : (
        <LinkButton key={title} href={href} variant="secondary" fill="outline" icon="apps">{title}</LinkButton>
      );
    });
  };
}

// It stays at the right, also on a line of its own.
class TimePicker extends scenes.SceneTimePicker {
  static Component = (props) => (
    <div style={{ marginLeft: "auto" }}><scenes.SceneTimePicker.Component {...props} /></div>
  );
}

function gridItem(json) {
  const { x, y, w: width, h: height } = json.gridPos;
  const queries = new scenes.SceneQueryRunner({
    datasource: json.datasource,
    queries: json.targets,
    maxDataPoints: json.maxDataPoints,
    maxDataPointsFromWidth: true,
    minInterval: json.interval,
  });
  const body = new scenes.VizPanel({
    key: `panel-${json.id}`,
    pluginId: json.type,
    title: json.title,
    description: json.description,
    options: json.options,
    fieldConfig: json.fieldConfig,
    titleItems: [new Links({ links: json.links ?? [], icons: true })],
    $data: new scenes.SceneDataTransformer({ transformations: json.transformations ?? [], $data: queries }),
  });
  return new scenes.SceneGridItem({ key: `item-${json.id}`, x, y, width, height, body });
}

function grid(panels) {
  const top = [];
  const rows = [];
  for (const panel of panels) {
    if (panel.type === "row") rows.push({ title: panel.title, y: panel.gridPos.y, children: [] });
    else (rows.at(-1)?.children ?? top).push(gridItem(panel));
  }
  const children = [...top, ...rows.map((row) => new scenes.SceneGridRow(row))];
  return new scenes.SceneGridLayout({ isDraggable: false, isResizable: false, children });
}

// With `viewPanel`, that panel fills the page.
export function buildScene(json, viewPanel) {
  const alone = json.panels.filter(({ id }) => `${id}` === viewPanel).map((one) => ({ ...one, gridPos: { x: 0, y: 0, w: 24, h: 16 } }));
  return new scenes.EmbeddedScene({
    $timeRange: new scenes.SceneTimeRange(json.time),
    $variables: new scenes.SceneVariableSet({ variables: json.templating.list.map(variable) }),
    controls: [
      new scenes.VariableValueSelectors({}),
      new Links({ links: json.links }),
      new TimePicker({}),
    ],
    body: grid(viewPanel ? alone : json.panels),
  });
}
