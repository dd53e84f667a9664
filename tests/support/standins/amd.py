"""A folder like /sys with amdgpu's files, as amdgpu_pm.c, kfd_topology.c and kfd_process.c write them."""

import os
from pathlib import Path

MI210 = {
    "product_name": "Instinct MI210",
    "gpu_busy_percent": 97,
    "mem_busy_percent": 41,
    "mem_info_vram_used": 2**33,
    "mem_info_vram_total": 2**36,
    "pcie_replay_count": 3,
    "ras/umc_err_count": "ue: 0\nce: 7",
    "power/runtime_status": "active",
    "power1_average": 251_000_000,
    "power1_cap": 300_000_000,
    "temp1_label": "edge",
    "temp1_input": 61_000,
    "temp2_label": "junction",
    "temp2_input": 75_000,
    "temp3_label": "mem",
    "temp3_input": 66_000,
    "freq1_label": "sclk",
    "freq1_input": 1_700_000_000,
    "freq2_label": "mclk",
    "freq2_input": 1_600_000_000,
}
IDLE = {"gpu_busy_percent": 0, "mem_busy_percent": 0, "power1_average": 40_000_000}


class AmdNode:
    """Its cards are numbered in the order in which the driver found them, which KFD's nodes and the minors follow."""

    def __init__(self, folder, name="a1"):
        self.folder, self.name = Path(folder), name
        self.env = self.node_env = {"CLUSTER_EXPORTER_SYS_DIR": str(self.folder)}
        self._kfd, self._cards, self._gpus = self.folder / "class/kfd/kfd", 0, 0
        (self._kfd / "proc").mkdir(parents=True)
        self._write(self.folder / "module/amdgpu/version", "6.8.5")
        self._write(self._kfd / "topology/nodes/0/gpu_id", 0)
        self._write(self._kfd / "topology/nodes/0/properties", "cpu_cores_count 64\nsimd_count 0\nlocation_id 0")
        self._write(self.folder / "class/drm/card99/device/uevent", "DRIVER=ast\nPCI_SLOT_NAME=0000:01:00.0")

    @staticmethod
    def _write(path, value):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if value is not None:
            path.write_text(f"{value}\n")

    def add(self, bus, values=(), *, partitions=1, unique_id=None):
        card, self._cards = self._cards, self._cards + 1
        unique_id = 0xABC000 + card if unique_id is None else unique_id
        event = f"DRIVER=amdgpu\nPCI_ID=1002:740F\nPCI_SLOT_NAME=0000:{bus:02x}:00.0"
        self.set(card, MI210 | {"uevent": event, "unique_id": f"{unique_id:016x}"} | dict(values))
        for partition in range(partitions):
            self._gpus += 1
            keys = {"simd_count": 416, "location_id": bus << 8 | partition, "domain": 0, "unique_id": unique_id}
            keys["drm_render_minor"] = 128 + card * (8 if partitions > 1 else 1) + partition
            node = self._kfd / f"topology/nodes/{self._gpus}"
            self._write(node / "gpu_id", 1000 + self._gpus - 1)
            self._write(node / "properties", "\n".join(f"{key} {value}" for key, value in keys.items()))
        return self

    def uuid(self, card):
        return f"GPU-{0xABC000 + card:016x}"

    def path(self, card, name):
        hwmon = f"hwmon/hwmon{card + 4}/" if name.startswith(("power1", "temp", "freq")) else ""
        return self.folder / f"class/drm/card{card}/device/{hwmon}{name}"

    def set(self, card, values):
        """None removes a file."""
        for name, value in values.items():
            self._write(self.path(card, name), value)

    def hang(self, card, name):
        self.set(card, {name: None})
        os.mkfifo(self.path(card, name))

    def run(self, pid, gpu, memory=2**30):
        """A process has a file for every GPU, also for those that it does not use."""
        for other in range(self._gpus):
            self._write(self._kfd / f"proc/{pid}/vram_{1000 + other}", memory * (other == gpu))
        if gpu is not None:
            self._write(self._kfd / f"proc/{pid}/queues/0/gpuid", 1000 + gpu)
