"""Finds a user's mail address."""

from exporter.core.deadline import Deadline
from exporter.core.errors import Timeout, excerpt
from exporter.core.process import Children
from exporter.outputs.notify.message import Rejected
from exporter.outputs.notify.program import why_it_failed
from exporter.outputs.notify.settings import ADDRESS, MailSettings

_MAX_OUTPUT_BYTES = 64 * 1024


def address_of(user: str, mail: MailSettings, children: Children, timeout: float) -> str:
    """A command that fails is no reason to try the domain, where the name may be another person's."""
    found = mail.addresses.get(user)
    if not found and mail.address_command and not user.startswith("-"):
        command = [*mail.address_command, user]
        try:
            done = children.run("address_command", command, Deadline(timeout), limit=_MAX_OUTPUT_BYTES)
        except Timeout as late:
            raise Rejected(f"{late}, for {excerpt(user)}") from None
        if done.status:
            raise Rejected(f"address_command failed for {excerpt(user)} ({why_it_failed(done)})")
        found = done.stdout.decode(errors="replace").strip().partition("\n")[0].strip()
    if not (found := found or (mail.domain and f"{user}@{mail.domain}")):
        raise Rejected(f"{excerpt(user)} has no address: add one to addresses under [notify.mail], or set domain")
    if not ADDRESS.fullmatch(found):
        raise Rejected(
            f"{excerpt(found, 80)!r} is not an address: add {excerpt(user)} to addresses under [notify.mail]"
        )
    return found
