"""Is any room too hot, and does its sensor work?"""

from tools.grafana.board import any_of, board
from tools.grafana.influxql import REMEMBERED, chosen, heard, latest, not_ok, recent
from tools.grafana.links import Target
from tools.grafana.panels import ANY_IS_BAD, Levels, Panel, figure, graph
from tools.grafana.tables import Column, listing, number, state, text
from tools.grafana.time_range import buckets

ROOMS, TEMPERATURE = Target("room", "Rooms"), Target("room", "Temperature")
WARM, HOT = 27, 32  # °C
_LIMITS = {float(WARM): "orange", float(HOT): "red"}
_LEVELS: Levels = {None: "green", WARM: "orange", HOT: "red"}
# A reading has its own time, and Netatmo takes one every ten minutes.
_LATE_MINUTES = 15
_HERE = chosen("room")


def _readings(*conditions: str) -> str:
    return heard("room_temperature", "value", *conditions, by="room", windows=(recent(_LATE_MINUTES), REMEMBERED))


def hottest(opens: Target, *conditions: str) -> Panel:
    return figure(
        "Hottest room",
        f"The highest of the recent readings. A room that falls silent at {WARM} °C or more counts for two days.",
        'max("value")',
        _readings(*conditions),
        f'("silent" = 0 OR "value" >= {WARM})',
        unit="celsius",
        levels=_LEVELS,
        opens=opens,
    )


def _history(title: str, description: str, function: str, unit: str) -> Panel:
    query = buckets({title: f'{function}("value")'}, f"room_{title.lower()}", _HERE, by="room")
    description += f" Readings less than {_LATE_MINUTES} minutes apart are joined."
    limits = _LIMITS if unit == "celsius" else None
    panel = graph(
        title, description, query, unit=unit, legend="$tag_room", values="min mean max", many=True, limits=limits
    )
    return panel.span_nulls(_LATE_MINUTES * 60_000)


def _figures() -> list[Panel]:
    return [
        hottest(ROOMS, _HERE),
        figure(
            "Rooms silent",
            "Rooms that had a reading in the last two days, but have no recent one.",
            'sum("silent")',
            _readings(_HERE),
            levels=ANY_IS_BAD,
            opens=ROOMS,
        ),
        figure(
            "Sensors failing",
            "Sensors that gave no valid, current temperature in the last round.",
            *not_ok(latest("room_sensor", "ok", _HERE, by="room")),
            levels=ANY_IS_BAD,
            opens=Target("room", "Sensors"),
        ),
        figure(
            "Highest humidity",
            "Of the rooms whose sensor measures it.",
            'max("value")',
            latest("room_humidity", "value", _HERE, by="room", within=recent(_LATE_MINUTES)),
            unit="humidity",
        ),
    ]


def dashboard() -> str:
    rooms = listing(
        "Rooms",
        "Each room's newest reading of the last two days.",
        {
            "Room": text("room"),
            "Reading": state("silent", {0: ("current", "green"), 1: ("silent", "red")}, 85),
            "Temperature": Column('"value"', "celsius", 130, _LEVELS, decimals=1),
        },
        _readings(_HERE),
        order=["-Temperature"],
        time="Measured",
    )
    sensors = listing(
        "Sensors",
        "Each sensor in the last round. `ipmi` and `redfish` measure a server's inlet, not the room.",
        {
            "Room": text("room", 140),
            "Source": text("source", 100),
            "State": state("ok", {0: ("failing", "red"), 1: ("ok", "green")}, 85),
            "Battery": number("battery", "percent", 80),
            "Error": text("error"),
        },
        latest("room_sensor", "ok error battery", _HERE, by="room source"),
        order=["State", "Room"],
    )
    limits = f"The highest reading at each time. The lines are at {WARM} and {HOT} °C."
    return board(
        "room",
        "Machine room",
        "Is any room too hot, and does its sensor work?",
        [any_of("room", "room_sensor", "The rooms to show.")],
        [
            _figures(),
            [_history("Temperature", limits, "max", "celsius").height(10)],
            [(rooms, 10), sensors],
            [_history("Humidity", "Relative humidity.", "mean", "humidity").height(7)],
        ],
    )
