// Draws the dashboard that server.py has put into the page.
import React from "react";
import { createRoot } from "react-dom/client";
import { Router } from "react-router-dom";
import { EventBusSrv, createTheme } from "@grafana/data";
import { initPluginTranslations } from "@grafana/i18n";
import { LocationServiceProvider, config, locationService, setAppEvents, setPluginImportUtils } from "@grafana/runtime";
import { UrlSyncContextProvider } from "@grafana/scenes";
import { GlobalStyles, PortalContainer, ThemeContext } from "@grafana/ui";
import { connect } from "./datasource.js";
import { inspect, settled } from "./inspect.js";
import { panelPlugins } from "./panels.jsx";
import { fillRegistries } from "./registries.js";
import { buildScene } from "./scene.jsx";

const theme = createTheme({ colors: { mode: "dark" } });
config.theme2 = theme;
setAppEvents(new EventBusSrv());
fillRegistries();
connect();
const plugins = panelPlugins();
setPluginImportUtils({ importPanelPlugin: async (id) => plugins[id], getPanelPluginFromCache: (id) => plugins[id] });

const scene = buildScene(window.dashboard, new URLSearchParams(location.search).get("viewPanel"));
window.inspect = async () => {
  await settled(scene);
  return inspect(scene);
};

initPluginTranslations("grafana-scenes").then(() => {
  const history = locationService.getHistory();
  // Outside a flex column with a height, the grid draws nothing.
  const style = { display: "flex", flexDirection: "column", minHeight: 300, padding: 16, background: theme.colors.background.canvas };
  createRoot(document.getElementById("root")).render(
    <Router location={history.location} navigator={history}>
      <LocationServiceProvider service={locationService}>
        <ThemeContext.Provider value={theme}>
          <GlobalStyles />
          <PortalContainer />
          <div id="dashboard" style={style}>
            <h4>{window.dashboard.title}</h4>
            <UrlSyncContextProvider scene={scene}>
              <scene.Component model={scene} />
            </UrlSyncContextProvider>
          </div>
        </ThemeContext.Provider>
      </LocationServiceProvider>
    </Router>,
  );
});
