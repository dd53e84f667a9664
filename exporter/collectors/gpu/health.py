"""What is wrong with each card and each node."""

from collections import Counter
from collections.abc import Iterator

from exporter.collectors.gpu.cards import CARD_TAGS
from exporter.core.points import Field, Kind, Measurement, Metrics, Point
from exporter.sources.devices.records import DeviceReading, Expected, Fault, NodeReading

# Double-bit ECC, row remapping, NVLink, off the bus, uncontained and unrecovered ECC, GSP faults and a failed start.
# Most others are a program's.
CRITICAL_XIDS = frozenset({48, 62, 64, 74, 79, 95, 119, 120, 140, 143})
_MAX_RETIRED_PAGES = 60  # from which NVIDIA replaces a card; it can retire 64

HEALTH = Measurement(
    "gpu_health",
    "Whether a card is healthy, in every reading of its node.",
    tags=CARD_TAGS | {"uuid": "The card's UUID. For a lost card that cannot be named, its PCI address or `index N`."},
    fields={
        "ok": Field(int, "1 if it has no problem, else 0."),
        "problem": Field(str, "A description of its problems, when it has any."),
        "lost": Field(int, "1 if the driver cannot reach it, else 0."),
        "needs_reset": Field(int, "1 if the driver asks for a reset or reboot, or a repair waits for one, else 0."),
        "inforom_corrupt": Field(int, "1 if the driver reported a corrupt infoROM, else 0."),
        "remap_pending": Field(int, "1 if a memory row waits for a reset to be remapped, else 0."),
        "remap_failed": Field(int, "1 if remapping a memory row has ever failed, else 0."),
        "fabric_ok": Field(int, "On NVSwitch from Hopper on: 1 if it has joined a healthy NVLink fabric, else 0."),
        "unreadable": Field(int, "Values that failed or were junk. Those that the card does not have do not count."),
        "xids": Field(int, "Xid events since the round before, where a daemon on the node listens.", kind=Kind.DELTA),
        "critical_xids": Field(int, "Those of `xids` that point at the hardware.", kind=Kind.DELTA),
    },
    metrics=Metrics(health=True),
)

XID = Measurement(
    "gpu_xid",
    "Xid events, stamped within a sample of when they came. Only a daemon with NVML open on the node gets them.",
    tags=CARD_TAGS | {"code": "The Xid."},
    fields={
        "events": Field(int, "How many came.", kind=Kind.DELTA),
        "critical": Field(
            int, f"1 for those that point at the hardware ({', '.join(map(str, sorted(CRITICAL_XIDS)))}), else 0."
        ),
    },
    event=True,
)

NODE = Measurement(
    "gpu_node",
    "Whether a node's cards could be read, in every round, with the round's time. What is not known is absent.",
    tags={"node": "The node."},
    fields={
        "ok": Field(
            int, "1 if it was read and all its cards are present and healthy, else 0. Absent while `released`."
        ),
        "state": Field(
            str, f"`ok`, `degraded` (read, with a problem), or one of {', '.join(f'`{f}`' for f in Fault)}."
        ),
        "problem": Field(str, "A description of its problems, when it has any."),
        "reachable": Field(int, "0 if there was no login or no recent file, else 1."),
        "hung": Field(int, "1 if its driver did not answer in time, else 0."),
        "driver_mismatch": Field(int, "1 if NVIDIA's library and kernel module differ, else 0."),
        "stale": Field(int, "1 if it has files but no recent one, else 0."),
        "cards": Field(int, "Cards that answered."),
        "lost": Field(int, "Cards that the driver knows of and cannot reach."),
        "needs_reset": Field(int, "Cards that need a reset."),
        "unhealthy": Field(int, "Cards with any problem, lost ones included."),
        "expected": Field(int, "GPUs that Slurm has on it. Each MIG instance counts as one."),
        "missing": Field(int, "How many fewer than `expected` answered."),
        "age": Field(int, "With `files`, the age of the file that was read, or else of a stale node's newest.", "s"),
        "driver": Field(str, "The driver's version."),
    },
    metrics=Metrics(labels=("driver",), health=True),
)

_NOT_REACHED = {Fault.UNREACHABLE, Fault.LOGIN_REFUSED, Fault.PAM_SLURM_ADOPT, Fault.STALE, Fault.NO_FILE}
_NOT_TRIED = {Fault.OUT_OF_TIME, Fault.RELEASED}


def _fabric_problem(card: DeviceReading) -> str | None:
    """Until a card on NVSwitch has registered, CUDA fails with error 802 while all its figures look healthy."""
    if card.fabric_state not in (None, "completed"):
        return f"NVLink fabric registration {card.fabric_state}: check nvidia-fabricmanager"
    if card.fabric_state and card.fabric_registered is False:
        return "NVLink fabric registration failed: check nvidia-fabricmanager"
    return f"NVLink fabric health: {card.fabric_health}" if card.fabric_health not in (None, "healthy") else None


def card_problems(card: DeviceReading) -> list[str]:
    problems = []
    if card.lost:
        problems.append("lost")
    if card.needs_reset:
        problems.append("needs a reboot" if card.recovery_action == "reboot" else "needs a reset")
    elif card.recovery_action not in (None, "none"):
        problems.append(f"the driver advises: {card.recovery_action}")
    if card.alarm:
        problems.append(f"the driver rates its health as {card.alarm}")
    if card.inforom_corrupt:
        problems.append("corrupt infoROM")
    if card.remap_failed:
        problems.append("row remapping failed")
    if (retired := (card.retired_correctable or 0) + (card.retired_uncorrectable or 0)) >= _MAX_RETIRED_PAGES:
        problems.append(f"{retired} memory pages retired")
    if card.sram_threshold_exceeded:
        problems.append("too many uncorrected SRAM errors")
    if fabric := _fabric_problem(card):
        problems.append(fabric)
    if card.ecc_uncorrected:
        problems.append(f"uncorrected ECC errors: {card.ecc_uncorrected}")
    if card.xids:
        problems += [f"Xid {code}" for code in sorted({xid.code for xid in card.xids} & CRITICAL_XIDS)]
    if card.unreadable and not card.lost:
        problems.append(f"cannot read {', '.join(card.unreadable)}")
    return problems


def _missing(node: NodeReading, expected: Expected | None) -> int | None:
    cards = [card for card in node.cards if not card.lost]
    if not expected or any(
        card.instances is None and (card.mig or (card.mig is None and expected.mig)) for card in cards
    ):
        return None  # Slurm counts instances, and we cannot
    found = sum(len(card.instances or ()) if card.mig else 1 for card in cards)
    return max(0, expected.gpus - found)


def node_problems(node: NodeReading, expected: Expected | None = None) -> list[str]:
    """All that is wrong with a node and its cards, in words."""
    problems = [node.error] if node.error else []
    if node.fault:
        return problems
    for card in node.cards:
        if found := card_problems(card):
            problems.append(f"GPU {card.bus_id or card.uuid if card.index is None else card.index}: {', '.join(found)}")
    problems += [f"GPU {name.removeprefix('index ')}: lost" for name in node.nameless]
    if expected and (missing := _missing(node, expected)):
        problems.append(f"{missing} of Slurm's {expected.gpus} GPUs missing")
    elif not node.cards and not node.nameless:
        problems.append("the driver sees no card")
    return problems


def _card_points(node: NodeReading) -> Iterator[Point]:
    for card in node.cards:
        problems = card_problems(card)
        yield HEALTH.point(
            node.time,
            node.node,
            card.uuid,
            ok=not problems,
            problem=", ".join(problems) or None,
            lost=card.lost,
            needs_reset=card.needs_reset,
            inforom_corrupt=card.inforom_corrupt,
            remap_pending=card.remap_pending,
            remap_failed=card.remap_failed,
            fabric_ok=not _fabric_problem(card) if card.fabric_state else None,
            unreadable=len(card.unreadable),
            xids=None if card.xids is None else len(card.xids),
            critical_xids=None if card.xids is None else sum(xid.code in CRITICAL_XIDS for xid in card.xids),
        )
        if card.xids:
            for (time, code), events in Counter((xid.time, xid.code) for xid in card.xids).items():
                yield XID.point(time, node.node, card.uuid, str(code), events=events, critical=code in CRITICAL_XIDS)
    for name in node.nameless:
        yield HEALTH.point(node.time, node.node, name, ok=0, problem="lost", lost=1)


def health_points(node: NodeReading, now: float, expected: Expected | None, *, timestamped: bool) -> Iterator[Point]:
    """`timestamped`: the reading has a time of its own."""
    yield from _card_points(node)
    fault = node.fault
    problems = node_problems(node, expected)
    reached = None if fault in _NOT_TRIED else fault not in _NOT_REACHED
    lost = sum(card.lost for card in node.cards)
    counts = {
        "cards": len(node.cards) - lost,
        "lost": lost + len(node.nameless),
        "needs_reset": sum(card.needs_reset for card in node.cards),
        "unhealthy": sum(bool(card_problems(card)) for card in node.cards) + len(node.nameless) if problems else 0,
        "missing": _missing(node, expected),
    }
    yield NODE.point(
        now,
        node.node,
        ok=None if fault is Fault.RELEASED else not problems,
        state=fault or ("degraded" if problems else "ok"),
        problem="; ".join(problems) or None,
        reachable=reached,
        hung=fault is Fault.HUNG if reached else None,
        driver_mismatch=fault is Fault.DRIVER_MISMATCH if reached and fault is not Fault.HUNG else None,
        stale=fault is Fault.STALE if timestamped else None,
        expected=expected.gpus if expected else None,
        age=max(0, now - node.time) if timestamped and (node.time != now or not fault) else None,
        driver=node.driver,
        **({} if fault else counts),
    )
