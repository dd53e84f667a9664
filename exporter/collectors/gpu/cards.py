"""What each card does: the classic four, and the rest of its figures."""

from collections.abc import Iterator
from operator import attrgetter

from exporter.core.points import Field, Kind, Measurement, Metrics, Point, Rollup, Value
from exporter.sources.devices.records import HARDWARE_THROTTLE, POWER_THROTTLE, THERMAL_THROTTLE, DeviceReading

CARD_TAGS = {"node": "The node.", "uuid": "The card's UUID, or an id that is made for it."}


def _classic(name: str, meaning: str, unit: str) -> Measurement:
    return Measurement(name, meaning, tags=CARD_TAGS, fields={"value": Field(float, "The latest sample.", unit)})


TEMPERATURE = _classic("gpu_temperature", "A card's core temperature.", "°C")
POWER_DRAW = _classic("gpu_power_draw", "A card's power draw.", "W")
UTILIZATION = _classic("gpu_utilization", "The share of time in which a kernel ran. Absent under MIG.", "%")
MEMORY_UTILIZATION = _classic("gpu_memory_utilization", "The share of time with memory traffic; not fullness.", "%")

# Each is the field of that name in a Reading.
_AS_READ = {
    "memory_used": Field(int, "Memory in use, without the driver's reserve.", "bytes"),
    "memory_reserved": Field(int, "Memory that the driver keeps for itself.", "bytes", kind=Kind.STATE),
    "memory_total": Field(int, "All memory.", "bytes", kind=Kind.STATE),
    "memory_temperature": Field(float, "The memory's temperature.", "°C"),
    "power_limit": Field(float, "The power limit in force.", "W"),
    "energy": Field(
        float, "The energy counter, which restarts with the driver or a reset. NVML only.", "J", kind=Kind.COUNTER
    ),
    "fan": Field(float, "Fan speed, as a share of its nominal top speed.", "%"),
    "graphics_clock": Field(int, "The graphics clock.", "MHz"),
    "sm_clock": Field(int, "The streaming multiprocessors' clock.", "MHz"),
    "memory_clock": Field(int, "The memory clock.", "MHz"),
    "clock_reasons": Field(
        int, "NVML's mask of the reasons for the present clocks. An idle card shows 1.", kind=Kind.STATE
    ),
    "ecc_corrected": Field(int, "Corrected memory errors since the driver was loaded.", kind=Kind.COUNTER),
    "ecc_uncorrected": Field(int, "Uncorrected memory errors since the driver was loaded.", kind=Kind.COUNTER),
    "ecc_corrected_lifetime": Field(int, "Corrected memory errors in the card's life.", kind=Kind.COUNTER),
    "ecc_uncorrected_lifetime": Field(int, "Uncorrected memory errors in the card's life.", kind=Kind.COUNTER),
    "remapped_correctable": Field(int, "Memory rows remapped for corrected errors.", kind=Kind.COUNTER),
    "remapped_uncorrectable": Field(int, "Memory rows remapped for uncorrected errors.", kind=Kind.COUNTER),
    "retired_correctable": Field(int, "Memory pages retired for corrected errors, before Ampere.", kind=Kind.COUNTER),
    "retired_uncorrectable": Field(
        int, "Memory pages retired for uncorrected errors, before Ampere.", kind=Kind.COUNTER
    ),
    "pcie_generation": Field(int, "The PCIe link's generation. An idle card may lower it."),
    "pcie_generation_max": Field(int, "The best generation that card and slot allow.", kind=Kind.STATE),
    "pcie_width": Field(int, "The PCIe link's lanes."),
    "pcie_width_max": Field(int, "The most lanes that card and slot allow.", kind=Kind.STATE),
    "pcie_replays": Field(int, "PCIe replays so far. NVML and AMD only.", kind=Kind.COUNTER),
    "mig": Field(int, "1 if the card is in MIG mode, else 0."),
    "minor": Field(int, "N of /dev/nvidiaN, /dev/dri/renderDN or /dev/davinciN.", kind=Kind.STATE),
    "bus_id": Field(str, "The PCI address."),
}
_as_read = attrgetter(*_AS_READ)
# Each is the field of that name in an Activity.
_ACTIVITY = {
    "sm_activity": Field(float, "The share of the streaming multiprocessors that were busy. GPM only.", "%"),
    "tensor_activity": Field(float, "The share of time with tensor operations. GPM only.", "%"),
    "dram_activity": Field(float, "The share of the memory bandwidth in use. GPM only.", "%"),
}
_LINKS = {
    "pcie_tx": Field(float, "PCIe traffic from the card. GPM only.", "bytes/s"),
    "pcie_rx": Field(float, "PCIe traffic to the card. GPM only.", "bytes/s"),
    "nvlink_tx": Field(float, "Traffic from the card on all its NVLinks. GPM only.", "bytes/s"),
    "nvlink_rx": Field(float, "Traffic to the card on all its NVLinks. GPM only.", "bytes/s"),
}
_THROTTLES = {
    "throttled_power": POWER_THROTTLE,
    "throttled_thermal": THERMAL_THROTTLE,
    "throttled_hardware": HARDWARE_THROTTLE,
}
# By field of Reading, the fields for its mean and its peak.
_SUMMARIES = {
    "utilization": ("utilization_mean", "utilization_peak"),
    "memory_utilization": ("memory_utilization_mean", "memory_utilization_peak"),
    "memory_used": ("memory_used_mean", "memory_used_peak"),
    "power_draw": ("power_mean", "power_peak"),
    "temperature": ("temperature_mean", "temperature_peak"),
}

CARD = Measurement(
    "gpu_card",
    "A card's figures. Means and peaks are over the samples since the round before; a source that does not sample "
    "has the driver's last seconds of utilization where it keeps them, and else the round's own instant.",
    tags=CARD_TAGS | {"index": "The card's number on its node, as in nvidia-smi.", "model": "The card's model."},
    fields={
        "samples": Field(int, "The most samples behind any of the means and peaks. 1 is a single instant."),
        "utilization_mean": Field(float, "Mean utilization.", "%", kind=Kind.MEAN),
        "utilization_peak": Field(float, "Highest utilization.", "%", kind=Kind.PEAK),
        "memory_utilization_mean": Field(float, "Mean share of time with memory traffic.", "%", kind=Kind.MEAN),
        "memory_utilization_peak": Field(float, "Highest share of time with memory traffic.", "%", kind=Kind.PEAK),
        "memory_used_mean": Field(int, "Mean memory in use.", "bytes", kind=Kind.MEAN),
        "memory_used_peak": Field(int, "Most memory in use.", "bytes", kind=Kind.PEAK),
        "power_mean": Field(float, "Mean power draw.", "W", kind=Kind.MEAN),
        "power_peak": Field(float, "Highest power draw.", "W", kind=Kind.PEAK),
        "temperature_mean": Field(float, "Mean core temperature.", "°C", kind=Kind.MEAN),
        "temperature_peak": Field(float, "Highest core temperature.", "°C", kind=Kind.PEAK),
        **_AS_READ,
        **_ACTIVITY,
        **_LINKS,
        "energy_used": Field(
            float, "Energy since the card's point before, for summing. NVML only.", "J", kind=Kind.DELTA
        ),
        "energy_incomplete": Field(int, "1 if the counter restarted, so that `energy_used` is too low, else 0."),
        "throttled": Field(int, "1 if any of the next three is, else 0."),
        "throttled_power": Field(int, "1 if the power limit holds the clocks down, as is usual at full load, else 0."),
        "throttled_thermal": Field(int, "1 if heat holds the clocks down, else 0."),
        "throttled_hardware": Field(int, "1 if the hardware slows itself for heat or a power brake, else 0."),
        "processes": Field(int, "Compute processes on the card."),
        "mig_instances": Field(int, "MIG instances, on a card in MIG mode."),
    },
    # These are the largest part of the long-term data. Left out is what another field tells, and the links' traffic.
    rollup=Rollup(
        (
            *("utilization_mean", "power_mean", *(peak for _, peak in _SUMMARIES.values())),
            *(name for name in _AS_READ if name not in ("memory_used", "energy", "graphics_clock")),
            *_ACTIVITY,
            *_THROTTLES,
        ),
        without_peak=("fan", "sm_clock", "memory_clock", *_ACTIVITY),
    ),
    metrics=Metrics(without=("energy_used", "energy_incomplete"), labels=("bus_id",)),
)

MIG = Measurement(
    "gpu_mig",
    "A MIG instance. Its memory is known only through NVML, and its use only through GPM.",
    tags=CARD_TAGS | {"instance": "Its number on the card."},
    fields={
        "profile": Field(str, "Its profile, such as 1g.10gb."),
        "mig_uuid": Field(str, "Its own UUID."),
        "memory_used": Field(int, "Memory in use in its GPU instance.", "bytes"),
        "memory_total": Field(int, "All memory of its GPU instance.", "bytes", kind=Kind.STATE),
        "processes": Field(int, "Compute processes in its GPU instance."),
        "utilization": Field(float, "The share of time in which a kernel ran in its GPU instance. GPM only.", "%"),
        **_ACTIVITY,
    },
    metrics=Metrics(labels=("profile", "mig_uuid")),
)


def _figures(card: DeviceReading) -> dict[str, Value]:
    fields: dict[str, Value] = dict(zip(_AS_READ, _as_read(card), strict=True))
    summaries = card.summaries or {}
    samples = 0
    for name, (mean, peak) in _SUMMARIES.items():
        if summary := summaries.get(name):
            fields[mean], fields[peak], samples = round(summary.mean, 2), summary.peak, max(samples, summary.samples)
        elif (value := getattr(card, name)) is not None:
            fields[mean] = fields[peak] = value
            samples = samples or 1
    if samples:
        fields["samples"] = samples
    if card.activity:
        fields.update((name, getattr(card.activity, name)) for name in (*_ACTIVITY, *_LINKS))
    if card.clock_reasons is not None:
        fields["throttled"] = card.throttled
        fields.update((name, bool(card.clock_reasons & mask)) for name, mask in _THROTTLES.items())
    if card.processes is not None:
        fields["processes"] = len(card.processes)
    if card.mig and card.instances is not None:
        fields["mig_instances"] = len(card.instances)
    return fields


def card_points(node: str, time: float, card: DeviceReading, energy: tuple[float, bool] | None) -> Iterator[Point]:
    """`energy` is what `counter_step` gave."""
    tags = (node, card.uuid)
    yield Point(TEMPERATURE, time, tags, {"value": card.temperature})
    yield Point(POWER_DRAW, time, tags, {"value": card.power_draw})
    yield Point(UTILIZATION, time, tags, {"value": card.utilization})
    yield Point(MEMORY_UTILIZATION, time, tags, {"value": card.memory_utilization})
    if card.lost and card.temperature is None:
        return  # all that it has left is its name, which `gpu_health` shows
    fields = _figures(card)
    if energy:
        fields["energy_used"], fields["energy_incomplete"] = round(energy[0], 3), not energy[1]
    yield Point(CARD, time, (*tags, None if card.index is None else str(card.index), card.model), fields)
    for instance in card.instances or ():
        processes = None
        if card.processes is not None and instance.gpu_instance is not None:
            processes = sum(process.gpu_instance == instance.gpu_instance for process in card.processes)
        yield MIG.point(
            time,
            *tags,
            str(instance.index),
            profile=instance.profile,
            mig_uuid=instance.uuid,
            memory_used=instance.memory_used,
            memory_total=instance.memory_total,
            processes=processes,
            **{name: getattr(instance.activity, name) for name in ("utilization", *_ACTIVITY) if instance.activity},
        )
