"""Debian's ipmi_sim: a BMC on loopback, with the temperature sensors that a test gives it."""

import subprocess
from typing import NamedTuple

from tests.support.servers.debian import unpack
from tests.support.servers.launch import Server, free_port

USERNAME, PASSWORD = "monitor", "s3cret-pass"
CELSIUS, FAHRENHEIT, VOLTS = 1, 2, 4


class Sensor(NamedTuple):
    name: str
    value: int | None  # None: it is not scanned, like an empty socket
    unit: int = CELSIUS


def _commands(number, sensor):
    kind = 2 if sensor.unit == VOLTS else 1
    # A full sensor record (IPMI 2.0, 43.1) with signed readings and a factor of 1.
    body = [0x20, 0, number, 7, 1, 0x45, 0, kind, 1, *[0] * 6, 0x80, sensor.unit, 0, 0, 1, *[0] * 9, 127, 128]
    body += [*[0] * 11, 0xC0 + len(sensor.name), *sensor.name.encode()]
    scanning = "no-scanning" if sensor.value is None else "scanning"
    return [
        f"sensor_add 0x20 0 {number} {kind} 1",
        f"sensor_set_value 0x20 0 {number} {(sensor.value or 0) % 256} 0",
        f"sensor_set_event_support 0x20 0 {number} enable {scanning} per-state" + f" {'0' * 15}" * 4,
        "main_sdr_add 0x20 " + " ".join(map(str, [0, 0, 0x51, 1, len(body), *body])),
    ]


class IpmiSim(Server):
    def __init__(self, folder, sensors):
        packages = unpack("openipmi", "ipmitool")
        self.env = packages.env
        self.port = free_port()
        lan = ['name "sim"', "set_working_mc 0x20", "startlan 1", f"addr 127.0.0.1 {self.port}", "priv_limit admin"]
        lan += ["allowed_auths_user md5", "guid a123456789abcdefa123456789abcdef", "endlan"]
        lan += [f'user 2 true "{USERNAME}" "{PASSWORD}" user 10 md5']
        setup = ["mc_setbmc 0x20", "mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02"]
        setup += [line for number, sensor in enumerate(sensors, 1) for line in _commands(number, sensor)]
        (folder / "lan.conf").write_text("\n".join([*lan, ""]))
        (folder / "sim.emu").write_text("\n".join([*setup, "mc_enable 0x20", ""]))
        command = [
            packages.program("ipmi_sim"),
            "-c",
            folder / "lan.conf",
            "-f",
            folder / "sim.emu",
            "-s",
            folder,
            "-n",
        ]
        super().__init__(command, folder / "ipmi_sim.log", self.env)
        ask = [packages.program("ipmitool"), "-I", "lanplus", "-H", "127.0.0.1", "-p", str(self.port), "-C", "3"]
        ask += ["-N", "1", "-R", "1", "-L", "USER", "-U", USERNAME, "-E", "mc", "info"]
        env = self.env | {"IPMI_PASSWORD": PASSWORD}
        self.wait_until(lambda: subprocess.run(ask, env=env, capture_output=True).returncode == 0)
