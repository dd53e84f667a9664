// The three panels, each a thin wrapper around the component that Grafana's own panel draws.
import React from "react";
import { PanelPlugin, cacheFieldDisplayNames, getDisplayValueAlignmentFactors, getFieldDisplayValues } from "@grafana/data";
import { BigValue, DataLinksContextMenu, TimeSeries, VizRepeater, useTheme2 } from "@grafana/ui";
import { TableNG } from "@grafana/ui/unstable";
import { customOptions } from "./registries.js";

function NoData({ fieldConfig }) {
  const theme = useTheme2();
  const style = { display: "grid", placeItems: "center", height: "100%", width: "100%", textAlign: "center" };
  return (
    <div data-empty style={{ ...style, color: theme.colors.text.secondary, fontSize: theme.typography.size.lg }}>
      {fieldConfig.defaults.noValue ?? "No data"}
    </div>
  );
}

function Stat({ data, fieldConfig, options, replaceVariables, timeZone, width, height, renderCounter }) {
  const theme = useTheme2();
  const { reduceOptions } = options;
  const values = () => getFieldDisplayValues({ fieldConfig, reduceOptions, replaceVariables, theme, data: data.series, timeZone });
  const draw = ({ value, ...layout }) => {
    const figure = () => <BigValue {...options} {...layout} value={value.display} theme={theme} />;
    const colour = ["red", "orange"].find((name) => theme.visualization.getColorByName(name) === value.display.color);
    return (
      <div data-figure={colour ?? ""} data-empty={data.series.length ? undefined : ""}>
        {value.hasLinks ? <DataLinksContextMenu links={value.getLinks}>{figure}</DataLinksContextMenu> : figure()}
      </div>
    );
  };
  return (
    <VizRepeater
      {...{ width, height, renderCounter }}
      source={data}
      getValues={values}
      renderValue={draw}
      getAlignmentFactors={getDisplayValueAlignmentFactors}
      orientation={options.orientation}
      itemSpacing={3}
      autoGrid
    />
  );
}

function Table({ data, fieldConfig, options, timeRange, width, height }) {
  cacheFieldDisplayNames(data.series);
  if (!data.series.length) return <NoData fieldConfig={fieldConfig} />;
  return (
    <TableNG
      {...{ width, height, timeRange, fieldConfig }}
      data={data.series[0]}
      structureRev={data.structureRev}
      noHeader={!options.showHeader}
      initialSortBy={options.sortBy}
      sortBy={options.sortBy}
      cellHeight={options.cellHeight}
      resizable
    />
  );
}

function Graph({ data, fieldConfig, options, timeRange, timeZone, width, height }) {
  if (!data.series.length) return <NoData fieldConfig={fieldConfig} />;
  const { series: frames, structureRev } = data;
  return <TimeSeries {...{ frames, structureRev, timeRange, timeZone, width, height, options }} legend={options.legend} />;
}

const TABLE_OPTIONS = {
  minWidth: undefined,
  width: undefined,
  align: "auto",
  cellOptions: { type: "auto" },
  inspect: false,
  filterable: undefined,
  wrapText: undefined,
  wrapHeaderText: undefined,
};

const GRAPH_OPTIONS = {
  drawStyle: "line",
  lineInterpolation: "linear",
  lineWidth: 1,
  lineStyle: undefined,
  fillOpacity: 0,
  gradientMode: "none",
  barAlignment: 0,
  barWidthFactor: 0.6,
  spanNulls: false,
  insertNulls: false,
  showPoints: "auto",
  pointSize: 5,
  stacking: { mode: "none", group: "A" },
  axisPlacement: "auto",
  axisSoftMin: undefined,
  axisSoftMax: undefined,
  scaleDistribution: { type: "linear" },
  thresholdsStyle: { mode: "off" },
};

export function panelPlugins() {
  const bySeries = { settings: { byValueSupport: true, bySeriesSupport: true, preferThresholdsMode: false } };
  const plugins = {
    stat: new PanelPlugin(Stat).useFieldConfig().setNoPadding(),
    table: new PanelPlugin(Table).useFieldConfig({ useCustomConfig: customOptions(TABLE_OPTIONS) }),
    timeseries: new PanelPlugin(Graph).useFieldConfig({
      standardOptions: { color: { ...bySeries, defaultValue: { mode: "palette-classic" } } },
      useCustomConfig: customOptions(GRAPH_OPTIONS),
    }),
  };
  for (const [id, plugin] of Object.entries(plugins)) {
    plugin.meta = { id, name: id, info: { version: "12" } };
  }
  return plugins;
}
