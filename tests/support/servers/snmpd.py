"""Debian's snmpd, serving the values that a test gives it."""

from tests.support.servers.debian import unpack
from tests.support.servers.launch import Server, free_port


def _quoted(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


class Snmpd(Server):
    """`values` are by OID. `users` are words for createUser: (name, auth, password, privacy, password) or fewer."""

    def __init__(self, folder, values, communities=("public",), users=()):
        packages = unpack("snmpd", "snmp")
        self.env = packages.env
        self.port = free_port()
        lines = [f"agentaddress udp:127.0.0.1:{self.port}"]
        lines += [
            "group readers v2c reader",
            "view all included .1",
            'access readers "" v2c noauth exact all none none',
        ]
        lines += [f"com2sec reader 127.0.0.1 {_quoted(community)}" for community in communities]
        for name, *keys in users:
            words = " ".join(_quoted(word) if at % 2 else word for at, word in enumerate(keys))
            lines += [f"createUser {name} {words}", f"rouser {name} {('noauth', 'auth', 'priv')[len(keys) // 2]}"]
        for oid, value in values.items():
            typed = f"integer {value}" if isinstance(value, int) else f"octet_str {_hex(value)}"
            lines.append(f"override .{oid} {typed}")
        (folder / "agent.conf").write_text("\n".join([*lines, ""]))
        command = [packages.program("snmpd"), "-f", "-Lo", "-r", "-C", "-c", folder / "agent.conf"]
        command += ["-I", "override,vacm_conf,usmConf"]
        env = self.env | {"MIBS": "", "SNMP_PERSISTENT_DIR": str(folder / "persistent")}
        super().__init__(command, folder / "snmpd.log", env)
        self.wait_until(lambda: "NET-SNMP version" in self.log.read_text())


def _hex(text):
    return f"0x{text.encode().hex()}" if text else '""'
