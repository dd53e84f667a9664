// Fills the registries that Grafana's own app fills, and that its packages leave empty.
import * as data from "@grafana/data";

export const noEditor = () => null;
const always = () => true;
const numeric = (field) => field.type === "number";

const STANDARD_OPTIONS = [
  { id: "unit", process: data.stringOverrideProcessor },
  { id: "min", process: data.numberOverrideProcessor, shouldApply: numeric },
  { id: "max", process: data.numberOverrideProcessor, shouldApply: numeric },
  { id: "decimals", process: data.numberOverrideProcessor, shouldApply: numeric },
  { id: "displayName", process: data.displayNameOverrideProcessor },
  { id: "color", process: data.identityOverrideProcessor, settings: { byValueSupport: true, preferThresholdsMode: true } },
  { id: "noValue", process: data.stringOverrideProcessor },
  { id: "links", process: data.dataLinksOverrideProcessor },
  { id: "mappings", process: data.valueMappingsOverrideProcessor, shouldApply: (field) => field.type !== "time", defaultValue: [] },
  {
    id: "thresholds",
    process: data.thresholdsOverrideProcessor,
    defaultValue: { mode: "absolute", steps: [{ value: -Infinity, color: "green" }, { value: 80, color: "red" }] },
  },
];

export function fillRegistries() {
  const editors = ["text", "number", "slider", "boolean", "radio", "select", "unit", "color", "field-name", "multi-select", "stats-picker"];
  data.standardEditorsRegistry.setInit(() => editors.map((id) => ({ id, name: id, editor: noEditor })));
  data.standardFieldConfigEditorRegistry.setInit(() =>
    STANDARD_OPTIONS.map((option) => ({
      path: option.id,
      name: option.id,
      editor: noEditor,
      override: noEditor,
      shouldApply: always,
      settings: {},
      ...option,
    })),
  );
  const transformers = new Map(Object.values(data.standardTransformers).map((one) => [one.id, one]));
  data.standardTransformersRegistry.setInit(() =>
    [...transformers.values()].map((one) => ({ id: one.id, name: one.name, transformation: one, editor: noEditor })),
  );
}

// A panel has only the `custom.*` options that it declares. `defaults` are Grafana's.
export const customOptions = (defaults) => (builder) => {
  for (const [path, defaultValue] of Object.entries(defaults)) {
    const process = data.identityOverrideProcessor;
    builder.addCustomEditor({ id: path, path, name: path, editor: noEditor, override: noEditor, process, shouldApply: always, defaultValue });
  }
};
