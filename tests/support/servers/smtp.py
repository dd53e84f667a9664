"""aiosmtpd on loopback, with STARTTLS, TLS and a login if a test wants them."""

import email
import email.policy
import ssl

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.servers.launch import free_port

DROP = "take the mail, and drop the connection"


class MailServer:
    """`refused` has a reply for some addresses, and `after_data` is the reply to a mail or DROP."""

    def __init__(self, certificate=None, tls="none", login=None):
        self.port = free_port()
        self.mails, self.recipients, self.refused, self.after_data = [], [], {}, "250 OK"
        self._options = {}
        if certificate:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            certificate.configure_cert(context)
            starttls = {"tls_context": context, "require_starttls": True}
            self._options = {"ssl_context": context, "auth_require_tls": False} if tls == "implicit" else starttls
        if login:
            self._options["authenticator"] = lambda *given: AuthResult(success=given[-1] == login, handled=False)
        self._login = login

    def start(self):
        self._controller = Controller(self, "127.0.0.1", self.port, server_hostname="localhost", **self._options)
        self._controller.start()
        return self

    def stop(self):
        self._controller.stop()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    @property
    def config(self):
        return f'[notify.mail]\nsender = "HPC <hpc@example.org>"\nhost = "127.0.0.1"\nport = {self.port}\n'

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self._login and not session.authenticated:
            return "530 Authentication required"
        if address not in self.refused:
            envelope.rcpt_tos.append(address)
        return self.refused.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        if self.after_data in ("250 OK", DROP):
            self.recipients += envelope.rcpt_tos
            text = envelope.content.replace(b"\r\n", b"\n")
            self.mails.append(email.message_from_bytes(text, policy=email.policy.default))
        if self.after_data == DROP:
            server.transport.abort()
        return self.after_data


@pytest.fixture
def smtp():
    with MailServer() as server:
        yield server
