"""OpenStack's Redfish emulator (sushy-tools) with its fake server, behind TLS and a login."""

import sys
from pathlib import Path

import bcrypt
import trustme

from tests.support.servers.launch import Server, free_port, listening

USERNAME, PASSWORD = "monitor", "s3cret pass"
INTAKE, CPU = 25, 41  # what its Thermal template says


class Sushy(Server):
    def __init__(self, folder):
        port = free_port()
        self.url = f"https://127.0.0.1:{port}"
        self.ca_file, certificate = folder / "ca.pem", folder / "server.pem"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
        (folder / "users").write_text(f"{USERNAME}:{bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()}\n")
        config = folder / "sushy.conf"
        config.write_text(f"SUSHY_EMULATOR_AUTH_FILE = {str(folder / 'users')!r}\n")
        command = [Path(sys.executable).with_name("sushy-emulator"), "--fake", "-i", "127.0.0.1", "-p", port]
        command += ["--config", config, "--ssl-certificate", certificate, "--ssl-key", certificate]
        super().__init__(command, folder / "sushy.log", {"TMPDIR": str(folder)})
        self.wait_until(lambda: listening(port))
