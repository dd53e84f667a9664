// Bundles the page into bundle/.
const path = require("node:path");
const esbuild = require("esbuild");

const grafana = (file) => path.join(__dirname, "node_modules/@grafana", file);

// Scenes is CommonJS, and would get second copies of these, whose React contexts do not match the first.
const modules = {
  "@grafana/scenes": grafana("scenes/dist/index.js"),
  "@grafana/ui/unstable": grafana("ui/dist/esm/unstable.mjs"),
};
for (const name of ["ui", "data", "runtime", "schema", "i18n", "e2e-selectors"]) {
  modules[`@grafana/${name}`] = grafana(`${name}/dist/esm/index.mjs`);
}

const oneCopy = {
  name: "one-copy",
  setup: (build) => build.onResolve({ filter: /^@grafana\// }, (found) => modules[found.path] && { path: modules[found.path] }),
};

esbuild
  .build({
    entryPoints: [path.join(__dirname, "page.jsx")],
    outdir: path.join(__dirname, "bundle"),
    bundle: true,
    minify: true,
    logLevel: "error",
    define: { "process.env.NODE_ENV": '"production"', global: "window" },
    loader: { ".ttf": "file", ".woff": "file", ".woff2": "file" },
    plugins: [oneCopy],
  })
  .catch(() => process.exit(1));
