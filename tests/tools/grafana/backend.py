"""What Grafana's server does with an InfluxQL query: it fills in the macros, and shapes the answer into frames."""

import re

import requests

_UNITS = {"y": 365 * 86_400_000, "d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


def with_macros(query, start, end, interval):
    """All three are in milliseconds. The interval is cut to one whole unit."""
    unit = next(name for name, size in _UNITS.items() if interval >= size)
    query = query.replace("$timeFilter", f"time >= {start}ms and time <= {end}ms")
    query = query.replace("$__interval_ms", str(int(interval)))
    return query.replace("$__interval", f"{int(interval // _UNITS[unit])}{unit}")


def ask(database, query, now):
    """The series of one statement, as InfluxDB would give them at the time `now`."""
    assert not re.search(r"(?<!\\)\$(?!/)", query), query  # a variable that was not filled in
    asked = {"q": query.replace("now()", f"{round(now * 1000)}ms"), "db": database.name, "epoch": "ms"}
    reply = requests.post(f"{database.server.url}/query", data=asked, timeout=600)
    assert reply.status_code == 200, (reply.text, query)
    (result,) = reply.json()["results"]
    assert "error" not in result, (result, query)
    return result.get("series", [])


def names(database, query, now):
    """A variable's choices: the values of every column of a SELECT but the time, or the last column of a SHOW."""
    rows = (row for series in ask(database, query, now) for row in series.get("values", []))
    values = {value for row in rows for value in (row[1:] if query.startswith("SELECT") else row[-1:])}
    assert None not in values, f"Grafana fails on a null: {query}"
    return sorted(map(str, values))


def legend(alias, column, tags):
    return re.sub(
        r"\$([\w@-]+)", lambda word: column if word[1] == "col" else tags[word[1].removeprefix("tag_")], alias
    )


def _field(name, values, shown):
    kind = "string" if any(isinstance(value, str) for value in values) else "number"
    return {"name": name, "values": values, "type": kind, "config": {"displayNameFromDS": shown}}


def frames(found, target):
    """A table is one frame, and a graph has one for each series and column."""
    if found and target["resultFormat"] == "table":
        assert not any("tags" in series for series in found), "Grafana puts the tags of a GROUP BY in no fixed order"
        found = [found[0] | {"values": [row for series in found for row in series["values"]]}]
    made = []
    for series in found:
        times, *columns = zip(*series["values"], strict=True)
        time, named = (
            {"name": "Time", "type": "time", "values": times},
            zip(series["columns"][1:], columns, strict=True),
        )
        if target["resultFormat"] == "table":
            made.append([time, *(_field(name, values, name) for name, values in named)])
        else:
            tags = series.get("tags", {})
            made += [[time, _field("Value", values, legend(target["alias"], name, tags))] for name, values in named]
    return [{"refId": target["refId"], "fields": fields} for fields in made]
