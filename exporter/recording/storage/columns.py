"""The columns of a recording's two CSV files. An empty cell is a value that was not known."""

from datetime import datetime

from exporter.sources.devices.records import HARDWARE_THROTTLE, POWER_THROTTLE, THERMAL_THROTTLE, DeviceReading

GPU_FILE = "gpu_metrics.csv"
CPU_FILE = "cpu_metrics.csv"

# The first six are resource_monitor.sh's.
GPU_HEADER = (
    "timestamp_iso,timestamp_epoch,gpu_index,memory_used_mb,memory_total_mb,memory_util_pct,"
    "elapsed_s,utilization_pct,power_w,energy_counter_j,temperature_c,throttle"
)
CPU_HEADER = (
    "timestamp_iso,timestamp_epoch,elapsed_s,host_cpu_pct,host_memory_used_mb,host_memory_total_mb,"
    "command_cpu_cores,command_cpu_s,command_rss_mb,command_processes"
)
THROTTLES = {"power": POWER_THROTTLE, "thermal": THERMAL_THROTTLE, "hardware": HARDWARE_THROTTLE}


def mebibytes(size: int | None) -> int | None:
    """Rounded up, as by nvidia-smi."""
    return None if size is None else -(-size // 2**20)


def cell(value: float | None, decimals: int = 0) -> str:
    return "" if value is None else f"{value:.{decimals}f}"


def timestamps(epoch: float) -> str:
    return f"{datetime.fromtimestamp(int(epoch)).astimezone().isoformat()},{int(epoch)}"


def throttle_names(mask: int) -> str:
    return "+".join(name for name, bits in THROTTLES.items() if mask & bits) or "none"


def gpu_row(card: DeviceReading, epoch: float, elapsed: float) -> str:
    used, total = mebibytes(card.memory_used), mebibytes(card.memory_total)
    cells = (
        timestamps(epoch),
        cell(card.index),
        cell(used),
        cell(total),
        cell(used * 100 // total if used is not None and total else None),
        cell(elapsed, 3),
        cell(card.utilization),
        cell(card.power_draw, 2),
        cell(card.energy, 3),
        cell(card.temperature),
        "" if card.clock_reasons is None else throttle_names(card.clock_reasons),
    )
    return ",".join(cells)
