"""The build hook that adds plotly.js and its licence to the package, which saves installing all 71 MB of plotly."""

import shutil
from importlib.metadata import files
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_TARGET = "exporter/recording/report/plotly"


class PlotlyHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        installed = {file.name: str(file.locate()) for file in files("plotly") or []}
        for name in ("plotly.min.js", "LICENSE.txt"):
            if version == "editable":  # the package is imported from the checkout
                (folder := Path(self.root, _TARGET)).mkdir(exist_ok=True)
                (folder / ".gitignore").write_text("*\n")
                shutil.copyfile(installed[name], folder / name)
            else:
                build_data["force_include"][installed[name]] = f"{_TARGET}/{name}"
