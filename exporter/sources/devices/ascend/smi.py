"""Makes a reading of what npu-smi prints."""

import re
import time
from collections.abc import Callable

from exporter.core.errors import excerpt
from exporter.sources.devices.ascend import table
from exporter.sources.devices.probe import CANNOT_RUN
from exporter.sources.devices.records import DeviceReading, Fault, NodeFailure, NodeReading, Process
from exporter.sources.devices.values import Missing, bus_id, classify, to_card, valid_bytes

Numbers = dict[str, tuple[int | None, int | None]]  # by our id of a chip: its logic id and its physical id
_VERSION = re.compile(r"Version: *(\S+)")


def _id(npu: int, chip: int) -> str:
    return f"NPU-{npu}-{chip}"


def _value(text: str | None, parse: Callable[[str], float] = float) -> object:
    try:
        return None if text in (None, "NA", "-") else parse(str(text))
    except ValueError:
        return Missing.FAULTY


def _bytes(megabytes: str) -> int:
    return int(megabytes) * 2**20


def _number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch("[0-9]{1,3}", text) else None


def _card(npu: int, chip: int, row: table.Row, first_of_npu: bool) -> DeviceReading:
    used, _, total = row.get("HBM-Usage(MB)", row["Memory-Usage(MB)"]).partition("/")
    values = {
        "utilization": _value(row["AICore(%)"]),
        "temperature": _value(row.get("Temp(C)")),
        # The chips of one NPU repeat its power, or leave it to the first.
        "power_draw": _value(row.get("Power(W)")) if first_of_npu else None,
        "memory_used": _value(used, _bytes) if total != "0" else None,
        "memory_total": _value(total or None, _bytes) or None,
    }
    lost = row["Health"].upper() == "UNKNOWN"  # it is absent or has not started, so its zeros mean nothing
    card = to_card(
        {
            "uuid": _id(npu, chip),
            "local_id": True,
            "partly_measured": True,
            "minor": _number(row.get("Phy-ID") or row.get("Device") or row["NPU"]),
            "bus_id": bus_id(row.get("Bus-Id", "")),
            "model": f"Ascend {row['Name'].removeprefix('Ascend')}",
            "alarm": None if lost or row["Health"] == "OK" else row["Health"],
        }
        | {name: classify(name, value) for name, value in values.items() if value is not None and not lost}
    )
    card.lost = lost
    return card


def _add_processes(reading: NodeReading, lines: list[str]) -> None:
    try:
        rows = table.processes(lines)
    except table.NotUnderstood as failure:  # the chips' figures are still right
        reading.error = str(failure)
        return
    for card in reading.cards:
        own = (row for row in rows if _id(*row[0]) == card.uuid)
        card.processes = None if card.lost else [Process(pid, valid_bytes(_value(mb, _bytes))) for _, pid, mb in own]


def parse_info(program: str, status: int, output: str) -> NodeReading:
    """Its cards have no index yet. Raises NodeFailure."""
    if status in CANNOT_RUN:
        hint = "install the Ascend driver, and put the program on the PATH or, for the daemon, set gpu.npu_smi"
        raise NodeFailure(Fault.NO_DRIVER, f"cannot run {program}: {hint} ({excerpt(output, 100)})")
    tables = table.split_tables(output)
    if status or not tables.chips:
        hint = "check that the Ascend driver is loaded, and that this user may open /dev/davinci_manager"
        raise NodeFailure(Fault.FAILED, f"npu-smi failed ({excerpt(output) or f'exit status {status}'}): {hint}")
    chips, version = table.chips(tables.chips), _VERSION.search(output)
    cards = [
        _card(npu, chip, row, (npu, chip) == min(key for key in chips if key[0] == npu))
        for (npu, chip), row in chips.items()
    ]
    reading = NodeReading("", time.time(), cards, version[1] if version else None, vendor="ascend")
    if tables.processes:
        _add_processes(reading, tables.processes)
    return reading


def parse_mapping(status: int, output: str) -> Numbers:
    """Empty where npu-smi refuses the question, as in some containers. Raises NodeFailure."""
    rows = {} if status else table.mapping(output)
    return {
        _id(*key): (_number(row.get("Chip Logic ID")), _number(row.get("Chip Phy-ID"))) for key, row in rows.items()
    }


def numbered(reading: NodeReading, numbers: Numbers) -> NodeReading:
    """The cards in the order of their logic ids, which programs use, or else in that of the table."""
    logic = {card.uuid: at for card in reading.cards if (at := numbers.get(card.uuid, (None,))[0]) is not None}
    if len(logic) == len(reading.cards):
        reading.cards.sort(key=lambda card: logic[card.uuid])
    for index, card in enumerate(reading.cards):
        physical = numbers.get(card.uuid, (None, None))[1]
        card.index, card.minor = index, card.minor if physical is None else physical
    return reading
