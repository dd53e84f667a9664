"""What every GPU source gives: a `DeviceReading` for each card, in a `NodeReading` for each node.

None is always "not known": unsupported, not asked for, or unreadable (and then named in `unreadable`).
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Literal, NamedTuple, Self

import msgspec

from exporter.core.errors import Failure, Stuck, Timeout

Vendor = Literal["nvidia", "amd", "ascend"]

# Bits of `DeviceReading.clock_reasons`. The others (idle, application clocks, sync boost, display) are not throttling.
POWER_THROTTLE = 0x4 | 0x200  # power cap, board limit
THERMAL_THROTTLE = 0x20 | 0x40
HARDWARE_THROTTLE = 0x8 | 0x80  # slowdown, power brake
THROTTLE = POWER_THROTTLE | THERMAL_THROTTLE | HARDWARE_THROTTLE


class Process(msgspec.Struct):
    pid: int
    memory: int | None = None  # bytes
    gpu_instance: int | None = None  # under MIG, from NVML
    cgroup: str | None = None  # the text of the node's /proc/PID/cgroup; only ssh fetches it


class Activity(msgspec.Struct):
    """Means over the time between two samples of NVML's GPU performance monitoring (GPM)."""

    utilization: float | None = None  # % of time in which any engine ran
    sm_activity: float | None = None  # %
    tensor_activity: float | None = None
    dram_activity: float | None = None
    pcie_tx: float | None = None  # bytes/s
    pcie_rx: float | None = None
    nvlink_tx: float | None = None
    nvlink_rx: float | None = None
    continuous: bool = False  # they cover all the time since the reading before, and not just a moment


class MigInstance(msgspec.Struct):
    index: int  # among its card's instances
    uuid: str
    profile: str | None = None  # such as 1g.10gb
    gpu_instance: int | None = None
    memory_used: int | None = None  # bytes, of its GPU instance
    memory_total: int | None = None
    activity: Activity | None = None  # likewise


class Summary(msgspec.Struct):
    """One value's samples: since the round before, or those in the driver's buffer."""

    mean: float
    peak: float
    samples: int


class Xid(msgspec.Struct):
    time: float  # when it was noticed: the driver gives no time
    code: int


class DeviceReading(msgspec.Struct):
    """One card at one instant."""

    uuid: str
    index: int | None = None  # NVML's, which nvidia-smi shows too; AMD's by PCI address; Ascend's by logic id
    minor: int | None = None  # N of /dev/nvidiaN, /dev/dri/renderDN or /dev/davinciN
    bus_id: str | None = None  # as 0000:3b:00.0
    model: str | None = None
    local_id: bool = False  # `uuid` is made up, and tells it only from the others of its node
    runtime_order: int | None = None  # what sorts the cards for programs, where the index does not
    partly_measured: bool = False  # `utilization` leaves some of its units out
    partitioned: bool = False  # it is a part of a card, and what figures it has are those of the whole card

    temperature: float | None = None  # °C
    memory_temperature: float | None = None
    utilization: float | None = None  # %; never known on a MIG parent
    memory_utilization: float | None = None  # % of time with memory traffic
    memory_used: int | None = None  # bytes
    memory_reserved: int | None = None
    memory_total: int | None = None
    power_draw: float | None = None  # W
    power_limit: float | None = None
    energy: float | None = None  # J since the driver was loaded or the card reset; NVML only
    fan: float | None = None  # % of its nominal top speed
    graphics_clock: int | None = None  # MHz
    sm_clock: int | None = None
    memory_clock: int | None = None
    clock_reasons: int | None = None  # NVML's mask

    ecc_corrected: int | None = None  # since the driver was loaded
    ecc_uncorrected: int | None = None
    ecc_corrected_lifetime: int | None = None
    ecc_uncorrected_lifetime: int | None = None
    remapped_correctable: int | None = None
    remapped_uncorrectable: int | None = None
    remap_pending: bool | None = None
    remap_failed: bool | None = None
    retired_correctable: int | None = None  # memory pages, before Ampere
    retired_uncorrectable: int | None = None
    retire_pending: bool | None = None
    repair_pending: bool | None = None  # of a memory channel or a TPC; NVML only
    sram_threshold_exceeded: bool | None = None
    fabric_state: str | None = None  # of its registration with NVSwitch: not started, in progress or completed
    fabric_registered: bool | None = None  # means something only once that is completed
    fabric_health: str | None = None  # healthy, unhealthy or limited capacity
    pcie_generation: int | None = None
    pcie_generation_max: int | None = None
    pcie_width: int | None = None
    pcie_width_max: int | None = None
    pcie_replays: int | None = None  # NVML only

    mig: bool | None = None  # None also on a card that has no MIG
    instances: list[MigInstance] | None = None
    processes: list[Process] | None = None  # compute processes; empty means that there truly are none

    lost: bool = False
    needs_reset: bool = False
    recovery_action: str | None = None  # the driver's advice, in lower case: none, reset, reboot...
    inforom_corrupt: bool = False
    alarm: str | None = None  # the driver's own word for its health, unless that is good
    unreadable: tuple[str, ...] = ()  # the fields that failed, as against those that the card does not have

    # By field. A daemon that samples between rounds has utilization, memory_utilization, memory_used, power_draw and
    # temperature. Other readers have the first two, where the driver keeps a buffer of samples.
    summaries: dict[str, Summary] | None = None
    xids: list[Xid] | None = None  # since the reading before; None when nobody was listening
    activity: Activity | None = None  # NVML only, from Hopper on; under MIG its instances have it instead

    def mean(self, field: str) -> float | None:
        """Of the field's samples, or else its latest value."""
        summary = self.summaries and self.summaries.get(field)
        return summary.mean if summary else getattr(self, field)

    def peak(self, field: str) -> float | None:
        summary = self.summaries and self.summaries.get(field)
        return summary.peak if summary else getattr(self, field)

    @property
    def throttled(self) -> bool | None:
        return None if self.clock_reasons is None else bool(self.clock_reasons & THROTTLE)


class Fault(StrEnum):
    """Why a node as a whole gave no reading."""

    UNREACHABLE = "unreachable"
    LOGIN_REFUSED = "login_refused"
    PAM_SLURM_ADOPT = "pam_slurm_adopt"
    HUNG = "hung"
    NO_DRIVER = "no_driver"
    DRIVER_MISMATCH = "driver_mismatch"
    STALE = "stale"
    NO_FILE = "no_file"
    OUT_OF_TIME = "out_of_time"  # the round ended before this node was read
    RELEASED = "released"  # on purpose: the exporter has released the cards
    FAILED = "failed"


class NodeFailure(Failure):
    """The failure of a whole node."""

    def __init__(self, fault: Fault, message: str) -> None:
        super().__init__(message)
        self.fault = fault

    @classmethod
    def hung(cls, symptom: object) -> Self:
        return cls(Fault.HUNG, f"{symptom}: the GPU driver may be hung, so check the kernel log")


@contextmanager
def as_node_failure() -> Iterator[None]:
    """Turns the failures of a local child into those of its node."""
    try:
        yield
    except NodeFailure:
        raise
    except (Timeout, Stuck) as error:
        raise NodeFailure.hung(error) from None
    except Failure as error:
        raise NodeFailure(Fault.FAILED, str(error)) from None


class NodeReading(msgspec.Struct):
    node: str
    time: float  # epoch seconds: the round's stamp, or a dropped file's own epoch
    cards: list[DeviceReading] = []  # by index; empty when there is a fault
    driver: str | None = None
    nameless: list[str] = []  # lost cards whose UUID is unknown, each as its bus id or as "index N"
    fault: Fault | None = None
    error: str | None = None  # the fault's message, or without a fault why a part of the reading is missing
    vendor: Vendor = "nvidia"

    def of(self, node: str, time: float) -> Self:
        """Names it, once. Stored ids must differ across the cluster."""
        self.node, self.time = node, time
        for card in self.cards:
            card.uuid += f"@{node}" * card.local_id
        return self

    @classmethod
    def failed(cls, node: str, time: float, failure: NodeFailure) -> Self:
        return cls(node, time, fault=failure.fault, error=str(failure))


class Expected(NamedTuple):
    """What Slurm has on a node."""

    gpus: int
    mig: bool = False
