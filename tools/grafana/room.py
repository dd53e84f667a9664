"""Is any room too hot, and does its sensor work?"""

from tools.grafana.board import any_of, board
from tools.grafana.influxql import buckets, chosen, latest
from tools.grafana.panels import ANY_IS_BAD, Column, Levels, Panel, figure, graph, listing

WARM, HOT = 27, 32  # °C
_LEVELS: Levels = {None: "green", WARM: "orange", HOT: "red"}
# A reading has its own time, and Netatmo takes one every ten minutes.
_LATE_MINUTES = 15
_HERE = chosen("room")


def hottest(*conditions: str) -> Panel:
    return figure(
        "Hottest room",
        "The highest of the rooms' recent readings. A room whose sensor has stopped drops out.",
        'max("value")',
        latest("room_temperature", "value", *conditions, by="room", late=_LATE_MINUTES),
        unit="celsius",
        levels=_LEVELS,
    )


def _history(title: str, description: str, function: str, unit: str) -> Panel:
    query = buckets({title: f'{function}("value")'}, f"room_{title.lower()}", _HERE, by="room")
    description += f" Readings less than {_LATE_MINUTES} minutes apart are joined."
    return graph(title, description, query, unit=unit, legend="$tag_room").span_nulls(_LATE_MINUTES * 60_000)


def dashboard() -> str:
    failing = figure(
        "Sensors failing",
        "Sensors that gave no valid, current temperature in the last round.",
        'count("ok") - sum("ok")',
        latest("room_sensor", "ok", _HERE, by="room"),
        levels=ANY_IS_BAD,
    )
    humidity = figure(
        "Highest humidity",
        "Of the rooms whose sensor measures it.",
        'max("value")',
        latest("room_humidity", "value", _HERE, by="room", late=_LATE_MINUTES),
        unit="humidity",
    )
    rooms = listing(
        "Rooms",
        "Each room's newest reading, if it is recent.",
        {"Room": "room", "Temperature": Column('"value"', "celsius", _LEVELS)},
        latest("room_temperature", "value", _HERE, by="room", late=_LATE_MINUTES),
        order=["-Temperature"],
        time="Measured",
    )
    sensors = listing(
        "Sensors",
        "Each sensor in the last round. `ipmi` and `redfish` measure a server's inlet, not the room.",
        {
            "Room": "room",
            "Source": "source",
            "State": Column('"ok"', words={0: ("failing", "red"), 1: ("ok", "green")}),
            "Error": "error",
            "Battery": Column('"battery"', "percent"),
        },
        latest("room_sensor", "ok error battery", _HERE, by="room source"),
        order=["State", "Room"],
    )
    return board(
        "room",
        "Machine room",
        "Is any room too hot, and does its sensor work?",
        [any_of("room", "room_sensor", "The rooms to show.")],
        [
            [hottest(_HERE), failing, humidity],
            [_history("Temperature", "The highest reading at each time.", "max", "celsius").height(10)],
            [rooms, sensors],
            [_history("Humidity", "Relative humidity.", "mean", "humidity")],
        ],
    )
