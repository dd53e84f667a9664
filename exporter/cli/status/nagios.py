"""The exporter's own state as one line and one of Nagios' exit statuses."""

from enum import IntEnum
from typing import Any

from exporter.agent.config import Config
from exporter.cli.status.state import is_late, own_state
from exporter.core.errors import excerpt
from exporter.core.state import State


class Level(IntEnum):
    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


def line(level: Level, text: str, figures: str = "") -> str:
    """Nagios takes what follows a `|` for performance data."""
    words = excerpt(text, 900).replace("|", "/")
    return f"CLUSTER-EXPORTER {level.name} - {words}" + (f" | {figures}" if figures else "")


def _problems(state: dict[str, Any], interval: float) -> list[tuple[Level, str]]:
    found = []
    for row in state["collectors"]:
        if row["state"] != "ok":
            cause = f": {row['last_error']}" if row["state"] == "failing" and row["last_error"] else ""
            found.append((Level.CRITICAL, f"{row['collector']} is {row['state']}{cause}"))
    if delivery := state["delivery"]:
        if delivery["ok"] is False:
            found.append((Level.CRITICAL, f"delivery is failing: {delivery['last_error']}"))
        if delivery["set_aside_points"]:
            refused = f"{delivery['set_aside_points']:,} points were refused: see `cluster-exporter spool`"
            found.append((Level.WARNING, refused))
        if delivery["backlog_since"] and is_late(delivery["backlog_since"], interval):
            found.append((Level.WARNING, f"{delivery['backlog_points']:,} points wait to be sent"))
    return found


def check(config: Config, folder: State) -> tuple[Level, str]:
    state = own_state(config, folder)
    if state["error"] or not state["collectors"]:
        cause = state["error"] or f"no round is recorded in {state['state_dir']}: is this the exporter's config?"
        return Level.UNKNOWN, line(Level.UNKNOWN, cause)
    gpu = config.section("gpu")  # a GPU node may delay its writes by its interval
    problems = _problems(state, max(config.interval, (gpu and gpu.interval) or 0))
    level = max((level for level, _ in problems), default=Level.OK)
    working = [row["collector"] for row in state["collectors"] if row["state"] == "ok"]
    figures = f"collectors_ok={len(working)};;;0;{len(state['collectors'])}"
    if delivery := state["delivery"]:
        figures += f" backlog_points={delivery['backlog_points']} refused_points={delivery['set_aside_points']}"
        figures += f" lost_points={delivery['evicted'] + delivery['damaged']}c"
    return level, line(level, "; ".join(text for _, text in problems) or f"collecting {', '.join(working)}", figures)
