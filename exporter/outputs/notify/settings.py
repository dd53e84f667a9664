"""The `[notify]` section."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Struct, field

from exporter.core.config.keys import BadKey, Key, Seconds, Secret, check_url

# Narrower than RFC 5322, so that an address is safe in a header and as an argument of sendmail.
ADDRESS = re.compile(r"\w[\w.+'=%-]{0,63}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,20}", re.ASCII)
_NAMED_ADDRESS = re.compile(rf"[^<>\r\n]*<{ADDRESS.pattern}>|{ADDRESS.pattern}", re.ASCII)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _check_command(key: str, command: tuple[str, ...] | None) -> None:
    if command is not None and not (command and command[0]):
        raise BadKey(key, 'is empty: give a program and its arguments, such as ["/usr/local/bin/tell-user"]')


class MailSettings(Struct, kw_only=True, frozen=True):
    sender: Annotated[str, Key("The address that mails come from, and replies go to.", '"HPC <hpc@example.org>"')]
    admins: Annotated[tuple[str, ...], Key("The administrators' addresses.", '["hpc@example.org"]')] = ()
    addresses: Annotated[
        dict[str, str], Key("The addresses of single users. They come first.", '{ user1 = "u.one@example.org" }')
    ] = field(default_factory=dict)
    address_command: Annotated[
        tuple[str, ...] | None,
        Key(
            "For the other users: a command that gets the user's name as its last argument, and prints the address.",
            '["/usr/local/bin/address-of"]',
        ),
    ] = None
    domain: Annotated[
        str | None, Key("A user who has no other address gets `USER@` and this domain.", '"example.org"')
    ] = None
    host: Annotated[str | None, Key("The SMTP server. Default: `localhost`.", '"smtp.example.org"')] = None
    port: Annotated[
        int | None, Key("Its port. Default: 465 for `implicit`, 587 with a login, else 25.", "587", least=1, most=65535)
    ] = None
    tls: Annotated[
        Literal["starttls", "implicit", "none"] | None,
        Key(
            "How the connection is encrypted. Default: `implicit` on port 465, `none` for this host without a login, "
            "else `starttls`."
        ),
    ] = None
    username: Annotated[str | None, Key("The login at the SMTP server.", '"hpc"')] = None
    password: Annotated[Secret | None, Key("The password of that login.")] = None
    sendmail: Annotated[Path | None, Key("Send through this program, and not by SMTP.", '"/usr/sbin/sendmail"')] = None

    def __post_init__(self) -> None:
        if not _NAMED_ADDRESS.fullmatch(self.sender):
            raise BadKey("sender", 'must be an address, such as "hpc@example.org" or "HPC <hpc@example.org>"')
        for key, given in (("admins", self.admins), ("addresses", self.addresses.values())):
            if bad := [one for one in given if not ADDRESS.fullmatch(one)]:
                raise BadKey(key, f'{bad[0][:80]!r} is not an address: write one like "hpc@example.org"')
        if self.domain and not ADDRESS.fullmatch(f"user@{self.domain}"):
            raise BadKey("domain", 'must be the part after the @, such as "example.org"')
        if not (self.domain or self.addresses or self.address_command or self.admins):
            raise BadKey("domain", 'missing: add domain = "example.org", or addresses or address_command')
        _check_command("address_command", self.address_command)
        for key in ("host", "port", "tls", "username"):
            if self.sendmail and getattr(self, key):
                raise BadKey(key, "is for SMTP, and sendmail is given too: keep one of them")
        if self.host and not re.fullmatch(
            r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*", self.host
        ):
            raise BadKey("host", 'must be a name alone, such as "smtp.example.org": the port has a key of its own')
        if bool(self.username) != bool(self.password):
            raise BadKey("password" if self.username else "username", "missing: a login needs username and password")
        if self.username and self.tls == "none" and not self._is_local:
            raise BadKey("tls", 'would send the password in the clear: use "starttls" or "implicit"')

    @property
    def _is_local(self) -> bool:
        return self.server in _LOOPBACK

    @property
    def server(self) -> str:
        return self.host or "localhost"

    @property
    def server_port(self) -> int:
        return self.port or (465 if self.tls == "implicit" else 587 if self.username else 25)

    @property
    def encryption(self) -> str:
        plain = self._is_local and not self.username
        return self.tls or ("implicit" if self.port == 465 else "none" if plain else "starttls")

    @property
    def reaches_users(self) -> bool:
        return bool(self.domain or self.addresses or self.address_command)


class NotifySettings(Struct, kw_only=True, frozen=True):
    idle_for: Annotated[Seconds, Key("Tell the owner once a GPU of a job has been idle this long.", least=1)] = 3600
    stalled_for: Annotated[Seconds, Key("Tell the owner once a job has seemed hung this long.", least=1)] = 3600
    partly_idle: Annotated[bool, Key("Whether a job counts that uses some of its GPUs and leaves others idle.")] = True
    max_age: Annotated[
        Seconds | None,
        Key(
            "An older reading is stale. Default: twice the GPUs' `interval`, and at least 6 minutes.", '"15m"', least=1
        ),
    ] = None
    webhook: Annotated[Secret | None, Key("The URL of an incoming webhook of Slack or Mattermost.")] = None
    proxy: Annotated[str | None, Key("An HTTP proxy for the webhook.", '"http://proxy.example.org:3128"')] = None
    ca_file: Annotated[
        Path | None,
        Key("The CA of the webhook's and the mail server's certificates. Default: the system's.", '"/etc/ssl/ca.pem"'),
    ] = None
    command: Annotated[
        tuple[str, ...] | None,
        Key("A command that gets each message as JSON on stdin.", '["/usr/local/bin/tell-user"]'),
    ] = None
    template: Annotated[Path | None, Key("The site's own text for a message about a job.", '"notify.txt"')] = None
    max_per_user: Annotated[int, Key("The most messages about jobs that a user gets in 24 hours.", least=1)] = 3
    max_per_run: Annotated[
        int, Key("If more new messages about jobs are due at once, only the administrators are told.", least=1)
    ] = 20
    exempt_users: Annotated[tuple[str, ...], Key("Users who are never told.", '["user1"]')] = ()
    exempt_accounts: Annotated[tuple[str, ...], Key("Accounts whose jobs are left alone.", '["teaching"]')] = ()
    exempt_partitions: Annotated[tuple[str, ...], Key("Partitions whose jobs are left alone.", '["debug"]')] = ()
    exempt_qos: Annotated[tuple[str, ...], Key("QOS whose jobs are left alone.", '["interactive"]')] = ()
    max_idle_ok: Annotated[
        Seconds | None,
        Key("Lets an owner allow a job up to this much idle time, with `--comment=idle-ok=4h`.", '"8h"', least=1),
    ] = None
    digests: Annotated[bool, Key("Whether the weekly digests are sent.")] = True
    digest_above: Annotated[
        float, Key("A user gets a digest if finished jobs wasted more GPU-hours than this in the week.", least=0)
    ] = 24.0
    timeout: Annotated[
        Seconds, Key("The longest wait for the mail server, the webhook or a command.", least=0.1, most=3600)
    ] = 30
    mail: Annotated[MailSettings | None, Key("Sends the messages of `notify` by mail.")] = None

    def __post_init__(self) -> None:
        _check_command("command", self.command)
        if self.proxy:
            check_url("proxy", self.proxy)

    def is_exempt_qos(self, qos: str) -> bool:
        return qos.lower() in map(str.lower, self.exempt_qos)

    def exemption(self, user: str, account: str, partition: str, qos: str = "") -> str | None:
        """What makes such a job exempt. Slurm has accounts and QOS in lower case, however they were typed."""
        lists = {
            f"user {user}": user in self.exempt_users,
            f"account {account}": account.lower() in map(str.lower, self.exempt_accounts),
            f"partition {partition}": partition in self.exempt_partitions,
            f"QOS {qos}": self.is_exempt_qos(qos),
        }
        return next((what for what, listed in lists.items() if listed), None)
