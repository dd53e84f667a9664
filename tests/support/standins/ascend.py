"""An npu-smi that prints a table, in each layout that is known from Huawei's manuals and from users' reports."""

import os
from pathlib import Path

_TOP = "NPU   Name | Health | Power(W)  Temp(C)   Hugepages-Usage(page)"
_FIRST = "{npu}  {name} | {health} | {power}  {temperature}   0    / 0"
_HBM = "AICore(%)  Memory-Usage(MB)  HBM-Usage(MB)"
_DDR = (
    "Chip  Device | Bus-Id | AICore(%)  Memory-Usage(MB)",
    "{chip}  {device} | {bus} | {utilization}  {used} / {total}",
)
# The header's two lines, and a chip's.
LAYOUTS = {
    "310": (_TOP.removesuffix("Hugepages-Usage(page)"), _DDR[0], _FIRST.removesuffix("0    / 0"), _DDR[1]),
    "310P3": (_TOP, _DDR[0], _FIRST, _DDR[1]),
    "910A": (_TOP, f"Chip | Bus-Id | {_HBM}", _FIRST, "{chip} | {bus} | {utilization}  1800 / 15000  {used} / {total}"),
    "910B3": (_TOP, f"Chip | Bus-Id | {_HBM}", _FIRST, "{chip} | {bus} | {utilization}  0  / 0   {used}/ {total}"),
    "Ascend910": (
        *(_TOP, f"Chip  Phy-ID | Bus-Id | {_HBM}", _FIRST),
        "{chip}  {device} | {bus} | {utilization}  0  / 0   {used}/ {total}",
    ),
    "Ascend950PR": (
        _TOP.replace("NPU   Name", "NPU ID | Name"),
        f" | | Bus-Id | {_HBM.replace('AICore', 'NPU Util')}",
        _FIRST.replace("  {name}", " | {name}"),
        " | | {bus} | {utilization}  0  / 0   {used} / {total}",
    ),
}
CHIP = {"chip": 0, "health": "OK", "power": 310.5, "temperature": 58, "utilization": 71, "used": 60001, "total": 65536}
_BORDER = "+" + "=" * 30 + "+" + "=" * 60 + "+"


def table(name, chips, processes=()):
    """`processes` has each one's NPU, chip, id and name. With None, there is no table of them."""
    *header, first, second = LAYOUTS[name]
    parts = [["npu-smi 24.1.0      Version: 24.1.0.3"], header]
    chips = [CHIP | {"npu": at, "device": at, "bus": f"0000:C{at}:00.0"} | chip for at, chip in enumerate(chips)]
    parts += [[line.format(name=name, **chip) for line in (first, second)] for chip in chips]
    if processes is not None:
        new = name == "Ascend950PR"
        more = " | Process id in container" * new
        parts.append([f"{'NPU ID' if new else 'NPU   Chip'} | Process id | Process name | Process memory(MB){more}"])
        for npu in dict.fromkeys(chip["npu"] for chip in chips):
            rows = [
                f"{npu}  {'' if new else chip} | {pid} | {program} | 512{' | 1' * new}"
                for on, chip, pid, program in processes
                if on == npu
            ]
            parts.append(rows or [f"No running processes found in NPU {npu}"])
    return "".join(f"{_BORDER}\n" + "".join(f"| {line} |\n" for line in part) for part in parts) + f"{_BORDER}\n"


class AscendNode:
    def __init__(self, folder, name="h1"):
        self.folder, self.name = Path(folder), name
        self.folder.mkdir(parents=True)
        self.env, self.node_env = {"PATH": f"{self.folder}:{os.environ['PATH']}"}, {}
        self.login = f"PATH={self.folder}:$PATH"
        (self.folder / "npu-smi").write_text(f'#!/bin/sh\ncd {self.folder}; echo "$*" >> calls; exec cat "$*"\n')
        (self.folder / "npu-smi").chmod(0o755)

    def show(self, text, logic=None):
        """`logic` has each NPU's id, chip and logic id. Without it, `info -m` fails."""
        (self.folder / "info").unlink(missing_ok=True)
        (self.folder / "info").write_text(text)
        if logic:
            rows = [("NPU ID", "Chip ID", "Chip Logic ID", "Chip Name"), *((*row, "Ascend 910B3") for row in logic)]
            rows.append((-1, 0, "-", "Mcu"))
            (self.folder / "info -m").write_text("".join("\t" + "".join(f"{a!s:31}" for a in r) + "\n" for r in rows))
        return self

    def hang(self):
        (self.folder / "info").unlink(missing_ok=True)
        os.mkfifo(self.folder / "info")
        return self
