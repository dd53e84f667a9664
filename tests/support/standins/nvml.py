"""Scripted GPUs: a stand-in for libnvidia-ml.so.1 and one for nvidia-smi, which read the same cards.

    def test_something(gpus, program):
        gpus.cards(2)                                  # or gpus.cards([{"temperature": 80}, {"minor": 0}])
        gpus.set(1, utilization=0, processes=[(4242, 512 * MIB)])   # at any time, also while a process runs
        gpus.set(0, power_draw=Error(999), fan=None, temperature=HANG)   # None is "not supported"
        gpus.set(0, error=LOST)                        # every call for that card; NO_PERMISSION hides it
        gpus.play(0, [Load(2, utilization=100, power_draw=300), Load(2, utilization=0, power_draw=60)])
        program.run("--once", env=gpus.env)            # gpus.smi_env has nvidia-smi alone

Keys and units are those of DeviceReading: °C, %, bytes, W, J. `make_gpus(name)` makes further nodes.
"""

import importlib.metadata
import os
import shutil
import subprocess
import time
import uuid
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

MIB = 2**20
HANG = "hang"  # until the value is changed
HERE = Path(__file__).parent
_NOT_AVAILABLE = 2**64 - 1
_NO_INSTANCE = 2**32 - 1


class Error(NamedTuple):
    code: int


NO_PERMISSION, NO_DRIVER, LOST, RESET_REQUIRED, MISMATCH, UNKNOWN = map(Error, (4, 9, 15, 16, 18, 999))


class Load(NamedTuple):
    seconds: float
    utilization: int = 0
    power_draw: float = 60
    memory_used: int = 0


def healthy_card(node, index):
    return {
        "uuid": f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{index}.{node}')}",
        "model": "NVIDIA A100-SXM4-80GB",
        "minor": index,
        "bus_id": f"00000000:{0x3B + index:02X}:00.0",
        "temperature": 61,
        "memory_temperature": 66,
        "utilization": 97,
        "memory_utilization": 41,
        "memory_used": 20480 * MIB,
        "memory_reserved": 600 * MIB,
        "memory_total": 81920 * MIB,
        "power_draw": 312.456,
        "power_limit": 400,
        "energy": 5000,
        "fan": None,
        "graphics_clock": 1395,
        "sm_clock": 1410,
        "memory_clock": 1593,
        "clock_reasons": 0,
        "ecc_corrected": 2,
        "ecc_uncorrected": 0,
        "ecc_corrected_lifetime": 17,
        "ecc_uncorrected_lifetime": 1,
        "remapped_correctable": 3,
        "remapped_uncorrectable": 1,
        "remap_pending": 0,
        "remap_failed": 0,
        "pcie_generation": 3,
        "pcie_generation_max": 4,
        "pcie_width": 8,
        "pcie_width_max": 16,
        "pcie_replays": 9,
        "recovery_action": 0,
        "mig": 0,
        "processes": [],  # (pid, bytes or None) or (pid, bytes, GPU instance)
    }


def gpm(**values):
    """The keys of a card or instance that has GPM. `values` are by field of Activity, in % and MiB/s."""
    return {"gpm": 1} | {f"gpm_{name}": value for name, value in values.items()}


def header():
    """NVIDIA's own nvml.h, from its wheel."""
    files = importlib.metadata.files("nvidia-nvml-dev")
    return next(Path(file.locate()) for file in files if file.name == "nvml.h")


class Builds:
    """Compiles each stand-in once, into a folder of its own."""

    def __init__(self, folder):
        self._folder = Path(folder)

    def _compile(self, target, source, *options):
        if not shutil.which("cc"):
            pytest.skip("needs a C compiler (cc) for the NVML stand-in")
        target.parent.mkdir(parents=True, exist_ok=True)
        command = ["cc", "-O1", "-Werror=implicit-function-declaration", f"-I{header().parent}", *options]
        done = subprocess.run([*command, HERE / source, "-o", target], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def library(self, without=()):
        target = self._folder / "-".join(["lib", *sorted(without)])[:200] / "libnvidia-ml.so.1"
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            exports = target.with_name("exports")
            exports.write_text(f"{{ global: nvml*; local: {''.join(f'{name}; ' for name in without)}*; }};")
            self._compile(target, "nvml.c", "-shared", "-fPIC", f"-Wl,--version-script={exports}")
        return target

    def nvidia_smi(self):
        target = self._folder / "bin" / "nvidia-smi"
        if not target.exists():
            self._compile(target, "nvidia_smi.c")
        return target


def _raw(key, value):
    if isinstance(value, Error):
        return f"!{value.code}"
    if isinstance(value, str) or key.startswith("gpm_"):
        return str(value)
    if key == "processes":
        rows = [
            (pid, _NOT_AVAILABLE if used is None else used, *(rest or [_NO_INSTANCE])) for pid, used, *rest in value
        ]
        return " ".join(str(number) for row in rows for number in row)
    return str(round(value * 1000) if key in ("power_draw", "power_limit", "energy") else int(value))


class Gpus:
    """One node's cards. It starts with one healthy card."""

    def __init__(self, folder, builds, name="node"):
        self.folder = Path(folder)
        self.name = name
        self._builds = builds
        self._without = ()
        self._node = {"init": 0, "driver": "590.48.01"}
        self.folder.mkdir(parents=True)
        self.cards(1)

    @property
    def node_env(self):
        """What tells this node from others that share the stand-ins."""
        return {"NVML_STANDIN": str(self.folder), "CLUSTER_EXPORTER_DRIVER_DIR": str(self.folder / "driver")}

    @property
    def smi_env(self):
        return self.node_env | {"PATH": f"{self._builds.nvidia_smi().parent}{os.pathsep}{os.environ['PATH']}"}

    @property
    def env(self):
        libraries = [str(self._builds.library(self._without).parent), os.environ.get("LD_LIBRARY_PATH")]
        return self.smi_env | {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries))}

    def activate(self, monkeypatch):
        """For code that runs in the test's own process."""
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)

    def __getitem__(self, index):
        return self._cards[index]

    def uuid(self, index):
        return self._cards[index]["uuid"]

    def cards(self, cards):
        """A number of healthy cards, or for each card what differs from a healthy one."""
        changes = [{}] * cards if isinstance(cards, int) else cards
        self._cards = [healthy_card(self.name, index) | change for index, change in enumerate(changes)]
        self._write()

    def set(self, index, **values):
        """Beside a card's values: `error`; `instances`, a list of dicts with profile, gpu_instance, memory_used and
        memory_total; `buffered`, the number of samples in the driver's buffer, and `buffer`, a value of their own;
        those of `gpm(...)`, and `gpm_sample`, an Error for taking a sample;
        and for nvidia-smi alone `inforom_corrupt` and `cells`, the text to print by column."""
        self._cards[index].update(values)
        self._write()

    def set_node(self, **values):
        """`init` (an Error or HANG), `driver`, `field_fails_call`; for nvidia-smi `unknown` columns,
        `lost_stops_query`, `unkillable`."""
        self._node.update(values)
        self._write()

    def play(self, index, steps, *, repeat=False, start=None):
        """Follow these Loads from `start` (epoch; default now), and stay at the last. The energy counter follows."""
        start = time.time() if start is None else start
        numbers = " ".join(f"{s.seconds} {s.utilization} {s.power_draw * 1000} {s.memory_used}" for s in steps)
        self.set(index, load=f"{start} {int(repeat)} {numbers}")
        return start

    def xid(self, index, code):
        with (self.folder / "xids").open("a") as file:
            file.write(f"{index} {code}\n")

    def nvidia_smi(self, *args):
        """What the stand-in prints."""
        return subprocess.run([self._builds.nvidia_smi(), *args], env=self.node_env, capture_output=True).stdout

    def leave_out(self, *symbols):
        """Imitate an older library, in what is started with `env` from here on."""
        self._without = symbols

    @property
    def calls(self):
        """How often each function of NVML was called, and each command line of nvidia-smi run."""
        log = self.folder / "calls"
        return Counter(log.read_text().splitlines() if log.exists() else [])

    @property
    def open_sessions(self):
        calls = self.calls
        return calls["nvmlInitWithFlags"] - calls["nvmlShutdown"]

    def _devices(self):
        node = dict(self._node)
        yield -1, {f"unknown:{name}": 1 for name in node.pop("unknown", ())} | node | {"count": len(self._cards)}
        for index, card in enumerate(self._cards):
            card = card | {"index": index, "driver": node["driver"]}
            for at, instance in enumerate(card.pop("instances", ())):
                names = {"uuid": f"MIG-{card['uuid'][4:-1]}{at}", "model": f"{card['model']} MIG {instance['profile']}"}
                yield 100 + 8 * index + at, names | {"memory_reserved": 0} | instance
            yield index, {f"cell:{name}": text for name, text in card.pop("cells", {}).items()} | card

    def _write(self):
        lines = [
            f"{device} {key} {_raw(key, value)}\n"
            for device, values in self._devices()
            for key, value in values.items()
            if value is not None
        ]
        files = {self.folder / "state": "".join(lines)}
        for card in self._cards:
            place = self.folder / "driver" / "gpus" / card["bus_id"][4:].lower()
            files[place / "information"] = (
                f"Model: \t\t {card['model']}\nGPU UUID: \t {card['uuid']}\nDevice Minor: \t {card['minor']}\n"
            )
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_name("draft").write_text(text)
            path.with_name("draft").replace(path)
        for gone in {*self.folder.glob("driver/gpus/*/information")} - {*files}:
            shutil.rmtree(gone.parent)

    def unblock(self):
        """End every hang, so that nothing outlives the test."""
        self._node["init"] = 0
        self.cards(len(self._cards))


@pytest.fixture(scope="session")
def gpu_builds(tmp_path_factory):
    return Builds(tmp_path_factory.mktemp("gpu-stand-ins"))


@pytest.fixture
def make_gpus(tmp_path, gpu_builds):
    made = []

    def make(name):
        made.append(Gpus(tmp_path / "gpus" / name, gpu_builds, name))
        return made[-1]

    yield make
    for node in made:
        node.unblock()


@pytest.fixture
def gpus(make_gpus):
    return make_gpus("node")
