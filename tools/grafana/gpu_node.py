"""What are one node's cards doing?"""

from grafana_foundation_sdk.builders import timeseries

from exporter.collectors.gpu.cluster import HOT
from tools.grafana import activity, stalls
from tools.grafana.board import board, one_of
from tools.grafana.influxql import Window, chosen, latest, picked, recent, subquery
from tools.grafana.panels import Panel, figure, graph
from tools.grafana.tables import JOB, NONE, Column, listing, number, state, text
from tools.grafana.time_range import buckets

LIMITS = {float(HOT): "orange"}
DATED: Window = recent(10)  # the `files` source stamps a card's points with their file's time
_HERE = chosen("node")
_UNREAD = "no such readings from this node"


def _of_cards(
    title: str, description: str, expression: str, unit: str, values: str = "mean max", empty: str = _UNREAD
) -> timeseries.Panel:
    query = buckets({title: expression}, "gpu_card", _HERE, by="index")
    limits = LIMITS if unit == "celsius" else None
    panel = graph(
        title,
        description,
        query,
        unit=unit,
        legend="GPU $tag_index",
        values=values,
        many=True,
        limits=limits,
        empty=empty,
    )
    return panel.height(7)


def graphs() -> list[list[Panel]]:
    busy = "The share of time with a kernel running. Cards in MIG mode have none."
    return [
        [
            _of_cards("Utilization", busy, 'mean("utilization_mean")', "percent").max(100),
            _of_cards("Memory", "The most in use.", 'max("memory_used_peak")', "bytes"),
        ],
        [
            _of_cards(
                "Temperature", f"The core's peak. The line is at {HOT} °C.", 'max("temperature_peak")', "celsius"
            ),
            _of_cards("Power", "The mean draw.", 'mean("power_mean")', "watt"),
        ],
        [_of_cards(*one, "percent", empty=activity.UNREAD).max(100) for one in activity.GRAPHS],
    ]


def _health() -> list[list[Panel]]:
    slowed = 'mean("throttled_thermal")'
    return [
        [
            _of_cards("SM clock", "The mean. An idle card lowers it.", 'mean("sm_clock") * 1000000', "rothz"),
            _of_cards("Slowed by heat", "The share of the rounds with thermal throttling.", slowed, "percentunit").max(
                1
            ),
        ],
        [
            _of_cards(
                "Corrected memory errors", "Since the driver was loaded.", 'max("ecc_corrected")', "short", "max"
            ).axis_soft_max(10),
            _of_cards(
                "PCIe replays", "Packets that had to be sent again, so far.", 'max("pcie_replays")', "short", "max"
            ).axis_soft_max(10),
        ],
    ]


def _cards() -> Panel:
    fields = "pcie_generation pcie_width power_limit ecc_uncorrected remapped_uncorrectable"
    return listing(
        "Cards",
        "Each card now. An idle card may lower its PCIe generation.",
        {
            "Card": text("index", 90),
            "Model": text("model"),
            "UUID": text("uuid", 370),
            "Power limit": number("power_limit", "watt", 80),
            "PCIe gen": number("pcie_generation", width=65),
            "PCIe lanes": number("pcie_width", width=65),
            "Uncorrected errors": number("ecc_uncorrected", width=110, levels={None: "text", 1: "red"}),
            "Remapped rows": number("remapped_uncorrectable", width=100),
        },
        latest("gpu_card", f"samples {fields}", _HERE, by="index model uuid", within=DATED),
        order=["Card"],
    )


def _holders() -> list[Panel]:
    fields = "idle state job user stalled_for stalled_seconds"
    views = latest("gpu_job", fields, _HERE, by="idx view", within=DATED)
    jobs = listing(
        "Jobs",
        f"The job that holds each GPU now. IDX is Slurm's index. Suspected stall: {stalls.MEANING} {stalls.LIMIT}",
        {
            "IDX": text("idx", 75),
            "State": text("state", 105),
            "Job": JOB,
            "User": text("user"),
            "Suspected stall": stalls.LENGTH._replace(expression=stalls.KNOWN_LENGTH),
        },
        subquery(picked("max", fields), views, by="idx"),
        """"state" != 'free'""",
        order=["IDX"],
        empty=NONE,
    )
    instances = listing(
        "MIG instances",
        "Each instance now. Their memory is known only through NVML, and their activity only from Hopper on.",
        {
            "Card": text("uuid"),
            "Profile": text("profile", 105),
            "Memory": Column('"memory_used"', "bytes", 90),
            **activity.COLUMNS,
        },
        latest(
            "gpu_mig",
            "mig_uuid profile memory_used sm_activity tensor_activity",
            _HERE,
            by="uuid instance",
            within=DATED,
        ),
        order=["Card"],
        empty=NONE,
    )
    return [jobs, instances]


def _now(title: str, description: str, function: str, field: str, unit: str) -> Panel:
    cards = latest("gpu_card", f"samples {field}", _HERE, by="uuid", within=DATED)
    return figure(title, description, f'{function}("{field}")', cards, unit=unit).height(4)


def dashboard() -> str:
    status = listing(
        "Health",
        "Whether the node was read, and all its cards are present and healthy.",
        {"State": state("ok", {0: ("problem", "red"), 1: ("ok", "green")}, 90), "Problem": text("problem")},
        latest("gpu_node", "state ok problem", _HERE),
        order=[],
        height=4,
    )
    return board(
        "gpu-node",
        "GPU node",
        "What are one node's cards doing?",
        [one_of("node", "gpu_node", "The node to show.")],
        [
            [
                (status, 12),
                _now("Mean utilization", "Of its cards, in their last reading.", "mean", "utilization_mean", "percent"),
                _now("Hottest card", "The peak in the last reading.", "max", "temperature_peak", "celsius"),
                _now("Power of its cards", "Their sum in the last reading.", "sum", "power_mean", "watt"),
            ],
            *graphs(),
            _holders(),
            "Hardware",
            [_cards()],
            *_health(),
        ],
    )
