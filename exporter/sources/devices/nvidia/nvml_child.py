"""The worker that holds NVML open, as a call into the driver can hang for good.

A request is a list of field names, or null for all, and gets one reply. Values are not validated here:
a failed value is `{"error": NVML's code}`. It runs on every GPU node, so it imports as little as it can.
"""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from ctypes import Structure, byref
from functools import partial

import pynvml as nvml

from exporter.core.worker_channel import Channel
from exporter.sources.devices.nvidia.gpm_child import Gpm, Target, is_supported

Call = Callable[[object], tuple[object, ...]]

_RECOVERY_ACTION = 230  # a field id that older bindings have no name for
_XID_EVENTS = 0x8
_MAX_EVENTS = 1000  # in one reply: a dying card can raise them without end
_UNION = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")  # by nvmlValueType_t


def _first_available(*calls: str, args: tuple[object, ...]) -> object:
    """The answer of the first of these calls that both the bindings and the driver have."""
    for name in calls:
        try:
            if call := getattr(nvml, name, None):
                return call(*args)
        except nvml.NVMLError as error:
            if error.value != nvml.NVML_ERROR_FUNCTION_NOT_FOUND:
                raise
    raise nvml.NVMLError(nvml.NVML_ERROR_FUNCTION_NOT_FOUND)


def _getter(*calls: str, args: tuple[int, ...] = ()) -> Call:
    names = [f"nvmlDeviceGet{call}" for call in calls]
    return lambda handle: (_first_available(*names, args=(handle, *args)),)


def _field(number: int, handle: object) -> tuple[object]:
    try:
        (field,) = nvml.nvmlDeviceGetFieldValues(handle, [number])
        code = field.nvmlReturn
    except nvml.NVMLError as error:  # success is promised only if some field was filled
        code = error.value
    if code:  # a driver that does not know the id calls it an invalid argument
        raise nvml.NVMLError(nvml.NVML_ERROR_NOT_SUPPORTED if code == nvml.NVML_ERROR_INVALID_ARGUMENT else code)
    if not 0 <= field.valueType < len(_UNION):
        raise nvml.NVMLError(nvml.NVML_ERROR_UNKNOWN)
    return (getattr(field.value, _UNION[field.valueType]),)


def _utilization(handle: object) -> tuple[int, int]:
    rates = nvml.nvmlDeviceGetUtilizationRates(handle)
    return rates.gpu, rates.memory


def _memory(handle: object) -> tuple[int, int, int | None]:
    try:
        memory = nvml.nvmlDeviceGetMemoryInfo(handle, version=nvml.nvmlMemory_v2)
    except nvml.NVMLError as error:
        if error.value != nvml.NVML_ERROR_FUNCTION_NOT_FOUND:
            raise
        # Only on a driver without version 2 does version 1 leave the reserved memory out of "used".
        memory = nvml.nvmlDeviceGetMemoryInfo(handle)
        return memory.used, memory.total, None
    return memory.used, memory.total, memory.reserved


def _processes(handle: object) -> tuple[object]:
    found = _first_available(
        "nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetComputeRunningProcesses_v2", args=(handle,)
    )
    assert isinstance(found, list)
    return ([(process.pid, process.usedGpuMemory, process.gpuInstanceId) for process in found],)


def _struct(call: str, struct: str, handle: object) -> Structure:
    """The struct that `call` fills. Older bindings lack the newer ones."""
    if not hasattr(nvml, struct):
        raise nvml.NVMLError(nvml.NVML_ERROR_FUNCTION_NOT_FOUND)
    answer: Structure = getattr(nvml, struct)()
    _first_available(call, args=(handle, byref(answer)))
    return answer


def _sram(handle: object) -> tuple[int]:
    return (_struct("nvmlDeviceGetSramEccErrorStatus", "c_nvmlEccSramErrorStatus_v1_t", handle).bThresholdExceeded,)


def _fabric(handle: object) -> tuple[int, int, int | None]:
    try:
        fabric = _struct("nvmlDeviceGetGpuFabricInfoV", "c_nvmlGpuFabricInfo_v3_t", handle)
    except nvml.NVMLError as error:
        if error.value not in (nvml.NVML_ERROR_FUNCTION_NOT_FOUND, nvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH):
            raise
        fabric = _struct("nvmlDeviceGetGpuFabricInfo", "c_nvmlGpuFabricInfo_t", handle)
    return fabric.state, fabric.status, getattr(fabric, "healthSummary", None)


def _buffers(handle: object) -> tuple[object]:
    """The mean, peak and number of the driver's own samples. Many cards keep none, which is no fault."""
    found = {}
    for name, kind in (("utilization", 1), ("memory_utilization", 2)):
        with suppress(nvml.NVMLError):
            if values := [sample.sampleValue.uiVal for sample in nvml.nvmlDeviceGetSamples(handle, kind, 0)[1]]:
                found[name] = sum(values) / len(values), max(values), len(values)
    return (list(found.items()),)


def _instances(handle: object) -> tuple[object]:
    found = []
    if nvml.nvmlDeviceGetMigMode(handle)[0]:
        for index in range(nvml.nvmlDeviceGetMaxMigDeviceCount(handle)):
            try:  # asked for each time, as these handles go stale
                instance = nvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, index)
            except nvml.NVMLError as error:
                if error.value != nvml.NVML_ERROR_NOT_FOUND:
                    raise
            else:
                found.append({"index": index} | _query(instance, _INSTANCE))
    return (found,)


_MEMORY: dict[tuple[str, ...], Call] = {("memory_used", "memory_total", "memory_reserved"): _memory}
_NAMES: dict[tuple[str, ...], Call] = {("uuid",): _getter("UUID"), ("model",): _getter("Name")}
_INSTANCE = _NAMES | _MEMORY | {("gpu_instance",): _getter("GpuInstanceId"), ("processes",): _processes}
_IDENTITY = _NAMES | {
    ("minor",): _getter("MinorNumber"),
    ("bus_id",): lambda handle: (nvml.nvmlDeviceGetPciInfo(handle).busId,),
}
_VALUES: dict[tuple[str, ...], Call] = _MEMORY | {
    ("temperature",): _getter("TemperatureV", "Temperature", args=(0,)),
    ("memory_temperature",): partial(_field, nvml.NVML_FI_DEV_MEMORY_TEMP),
    ("utilization", "memory_utilization"): _utilization,
    ("power_draw",): _getter("PowerUsage"),
    ("power_limit",): _getter("EnforcedPowerLimit"),
    ("energy",): _getter("TotalEnergyConsumption"),
    ("fan",): _getter("FanSpeed"),
    ("graphics_clock",): _getter("ClockInfo", args=(0,)),
    ("sm_clock",): _getter("ClockInfo", args=(1,)),
    ("memory_clock",): _getter("ClockInfo", args=(2,)),
    ("clock_reasons",): _getter("CurrentClocksEventReasons", "CurrentClocksThrottleReasons"),
    ("ecc_corrected",): _getter("TotalEccErrors", args=(0, 0)),
    ("ecc_uncorrected",): _getter("TotalEccErrors", args=(1, 0)),
    ("ecc_corrected_lifetime",): _getter("TotalEccErrors", args=(0, 1)),
    ("ecc_uncorrected_lifetime",): _getter("TotalEccErrors", args=(1, 1)),
    ("remapped_correctable", "remapped_uncorrectable", "remap_pending", "remap_failed"): nvml.nvmlDeviceGetRemappedRows,
    ("retired_correctable",): partial(_field, nvml.NVML_FI_DEV_RETIRED_SBE),
    ("retired_uncorrectable",): partial(_field, nvml.NVML_FI_DEV_RETIRED_DBE),
    ("retire_pending",): _getter("RetiredPagesPendingStatus"),
    ("repair_pending",): _getter("RepairStatus"),
    ("sram_threshold_exceeded",): _sram,
    ("fabric_state", "fabric_registered", "fabric_health"): _fabric,
    ("pcie_generation",): _getter("CurrPcieLinkGeneration"),
    ("pcie_generation_max",): _getter("MaxPcieLinkGeneration"),
    ("pcie_width",): _getter("CurrPcieLinkWidth"),
    ("pcie_width_max",): _getter("MaxPcieLinkWidth"),
    ("pcie_replays",): _getter("PcieReplayCounter"),
    ("recovery_action",): partial(_field, _RECOVERY_ACTION),
    ("mig",): lambda handle: nvml.nvmlDeviceGetMigMode(handle)[:1],
    ("instances",): _instances,
    ("processes",): _processes,
    ("summaries",): _buffers,
}


def _query(handle: object, calls: dict[tuple[str, ...], Call]) -> dict[str, object]:
    values: dict[str, object] = {}
    for names, call in calls.items():
        try:
            values.update((name, value) for name, value in zip(names, call(handle), strict=True) if value is not None)
        except nvml.NVMLError as error:
            values.update((name, {"error": error.value}) for name in names)
        except UnicodeDecodeError:  # some drivers have answered with garbage for a name
            values.update((name, {"error": nvml.NVML_ERROR_UNKNOWN}) for name in names)
    return values


class _Session:
    def __init__(self, listen: bool) -> None:
        self._driver = nvml.nvmlSystemGetDriverVersion()
        self._known: dict[int, tuple[object, dict[str, object]]] = {}  # a lost card cannot report its UUID
        self._watched: dict[bytes, int] = {}  # the index of each handle whose events we get
        self._gpm = Gpm()
        try:
            self._events = nvml.nvmlEventSetCreate() if listen else None
        except nvml.NVMLError:
            self._events = None

    def _open(self, index: int) -> tuple[object, dict[str, object]]:
        handle = nvml.nvmlDeviceGetHandleByIndex(index)
        identity = _query(handle, _IDENTITY)
        if isinstance(identity["uuid"], str):
            self._known[index] = handle, identity
            if self._events is not None:
                with suppress(nvml.NVMLError):
                    nvml.nvmlDeviceRegisterEvents(handle, _XID_EVENTS, self._events)
                    self._watched[bytes(handle)] = index
        return handle, identity

    def _xids(self) -> Iterator[tuple[int, int]]:
        for _ in range(_MAX_EVENTS if self._watched else 0):
            try:
                event = nvml.nvmlEventSetWait_v2(self._events, 0)
            except nvml.NVMLError:  # a timeout, as a rule; a lost card shows in its own values
                return
            if (index := self._watched.get(bytes(event.device))) is not None:
                yield index, event.eventData

    def _add_activity(self, cards: list[dict[str, object]]) -> None:
        """To each card that has GPM, or in MIG mode to its instances."""
        rows: list[tuple[Target, dict[str, object]]] = []
        for index, card in enumerate(cards):
            if index not in self._known or not is_supported(self._known[index][0]):
                continue
            if card.get("mig") != 1:
                rows.append((Target(index), card))
            elif isinstance(instances := card["instances"], list):
                known = [one for one in instances if isinstance(one["gpu_instance"], int)]
                # Compute instances share the counters of their GPU instance.
                uuids = {one["gpu_instance"]: str(one["uuid"]) for one in known}
                rows += [(Target(index, one["gpu_instance"], uuids[one["gpu_instance"]]), one) for one in known]
        found = self._gpm.read({target: self._known[target.card][0] for target, _ in rows})
        for target, row in rows:
            if target in found:
                row["activity"] = found[target]

    def close(self) -> None:
        self._gpm.close()

    def read(self, fields: list[str] | None) -> dict[str, object]:
        calls = {names: call for names, call in _VALUES.items() if fields is None or not set(names).isdisjoint(fields)}
        cards = []
        for index in range(nvml.nvmlDeviceGetCount()):
            try:
                handle, identity = self._known.get(index) or self._open(index)
                cards.append(identity | _query(handle, calls))
            except nvml.NVMLError as error:
                cards.append({"uuid": {"error": error.value}})
        if fields is None:
            self._add_activity(cards)
        return {"driver": self._driver, "cards": cards, "watched": [*self._watched.values()], "xids": [*self._xids()]}


def main() -> None:
    for number in (signal.SIGUSR1, signal.SIGUSR2):  # Slurm and systemctl send them to every process of a job or unit
        signal.signal(number, signal.SIG_IGN)
    channel = Channel()
    try:
        nvml.nvmlInit()
        try:
            session = _Session(listen="--xids" in sys.argv)
            for fields in channel.requests():
                channel.reply(session.read(fields))
            session.close()
        finally:
            nvml.nvmlShutdown()
    except nvml.NVMLError as error:
        channel.fail(error.value, str(error))


if __name__ == "__main__":
    main()
