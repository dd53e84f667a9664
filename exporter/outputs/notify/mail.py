"""Sends mail by SMTP or through sendmail."""

import smtplib
import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from email import policy
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from exporter.core.errors import Failure, excerpt
from exporter.core.http import trusted_certificates, unreachable
from exporter.core.process import Children
from exporter.outputs.notify.addresses import address_of
from exporter.outputs.notify.message import Message, Rejected, Unconfirmed
from exporter.outputs.notify.program import feed, installed
from exporter.outputs.notify.settings import MailSettings, NotifySettings


class _PartlyTaken(Unconfirmed, Rejected):
    """It is not sent again, and the server works."""


class Mail:
    name = "mail"

    def __init__(self, mail: MailSettings, settings: NotifySettings, children: Children) -> None:
        self._mail = mail
        self._settings = settings
        self._children = children
        self._server = f"{mail.server}:{mail.server_port}"
        self._sender_name, _, address = mail.sender.rpartition("<")
        self._sender = address.removesuffix(">")
        self._addresses: dict[str | None, Sequence[str]] = {None: mail.admins}

    def takes(self, message: Message) -> bool:
        return self._mail.reaches_users if message.user else bool(self._mail.admins)

    def _recipients(self, user: str | None) -> Sequence[str]:
        if user and user not in self._addresses:
            self._addresses[user] = [address_of(user, self._mail, self._children, self._settings.timeout)]
        return self._addresses[user]

    def recipient(self, message: Message) -> str:
        return ", ".join(self._recipients(message.user))

    def _composed(self, message: Message) -> EmailMessage:
        mail, (local, _, domain) = EmailMessage(policy.default.clone(cte_type="7bit")), self._sender.partition("@")
        mail["From"] = Address(self._sender_name.strip(' "'), local, domain)
        mail["To"] = self.recipient(message)
        mail["Subject"] = message.subject.replace("=?", "= ?")  # else it could be decoded into a further header
        mail["Date"] = formatdate(localtime=True)
        mail["Message-ID"] = make_msgid(domain=domain)
        mail["Auto-Submitted"] = "auto-generated"  # so that no vacation notice answers
        mail.set_content(message.text)
        return mail

    def send(self, message: Message, handing_over: Callable[[], None]) -> None:
        recipients, mail = self._recipients(message.user), self._composed(message)
        if program := self._mail.sendmail:
            handing_over()
            command = [str(program), "-i", "-f", self._sender, "--", *recipients]
            feed(self._children, command, mail.as_bytes(), self._settings.timeout)
            return
        with self._session() as smtp:
            if (reply := smtp.mail(self._sender))[0] != 250:
                raise Failure(self._refusal(f"the sender {self._sender}", *reply))
            replies = {address: smtp.rcpt(address) for address in recipients}
            refused = [self._refusal(address, *reply) for address, reply in replies.items() if reply[0] >= 300]
            if len(refused) == len(replies):
                raise Rejected(refused[0])
            # Not `smtp.data`, which does not tell whether it failed before the text or after it.
            if (reply := smtp.docmd("DATA"))[0] != 354:
                raise Rejected(self._refusal("the mail", *reply))
            text = mail.as_bytes(policy=mail.policy.clone(linesep="\r\n"))
            handing_over()
            try:
                smtp.send(text.replace(b"\r\n.", b"\r\n..") + b".\r\n")
                reply = smtp.getreply()
            except smtplib.SMTPServerDisconnected:
                raise Unconfirmed(f"{self._server} did not confirm the mail") from None
            if reply[0] != 250:
                raise Rejected(self._refusal("the mail", *reply))
            if refused:
                raise _PartlyTaken(f"{refused[0]}, and took the other addresses")

    def _refusal(self, what: str, code: int, words: bytes | str) -> str:
        return f"{self._server} refused {what} ({code} {excerpt(words, 200)})"

    def _connect(self) -> smtplib.SMTP:
        mail, timeout = self._mail, self._settings.timeout
        if mail.encryption == "implicit":
            return smtplib.SMTP_SSL(mail.server, mail.server_port, timeout=timeout, context=self._tls())
        return smtplib.SMTP(mail.server, mail.server_port, timeout=timeout)

    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=trusted_certificates(self._settings.ca_file))

    @contextmanager
    def _session(self) -> Iterator[smtplib.SMTP]:
        mail, where = self._mail, "under [notify.mail]"
        try:
            with closing(self._connect()) as smtp:
                if mail.encryption == "starttls":
                    smtp.starttls(context=self._tls())
                smtp.ehlo_or_helo_if_needed()
                if mail.username and mail.password:
                    smtp.login(mail.username, mail.password.reveal())
                yield smtp
                with suppress(OSError):  # the mail is taken
                    smtp.quit()
        except smtplib.SMTPAuthenticationError as error:
            refusal = self._refusal("the login", error.smtp_code, error.smtp_error)
            raise Failure(f"{refusal}: check username and password {where}") from None
        except UnicodeEncodeError:
            raise Failure(f"SMTP's login takes only ASCII: choose another username or password {where}") from None
        except smtplib.SMTPResponseException as error:
            raise Failure(self._refusal("to go on", error.smtp_code, error.smtp_error)) from None
        except OSError as error:
            if isinstance(error, ssl.SSLCertVerificationError) or getattr(error, "library", None) == "X509":
                raise unreachable(self._server, error) from None
            cause = excerpt(error.strerror or str(error)).rstrip(".")
            raise Failure(f"cannot send through {self._server} ({cause}): check host, port and tls {where}") from None

    def check(self) -> str:
        if command := self._mail.address_command:
            installed(command[0])
        if self._mail.sendmail:
            return f"{installed(str(self._mail.sendmail))} can be run"
        with self._session():
            return f"{self._server} answers" + ", and takes the login" * bool(self._mail.username)
