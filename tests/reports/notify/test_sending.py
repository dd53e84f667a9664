"""Mail, the webhook and the command: what arrives, and what a failure leads to."""

import email
import email.policy

import pytest
import trustme

from tests.support.servers.launch import free_port
from tests.support.servers.smtp import DROP, MailServer
from tests.support.standins.chat import PATH
from tests.support.standins.influx import HANG, RESET

SUBJECT = "Job 1 is not using its GPU"
DOMAIN = 'domain = "example.org"\n'
HOSTILE = "a\r\nBcc: x@example.com\n.\n``` <!channel> @here =?utf-8?q?=0ABcc:_y@example.com?= $(id)\x1b ü"


def test_each_channel_gets_it_once_and_the_command_gets_the_facts(site, chat):
    site.configure(chat.config + site.command())
    site.job("7_3", id=9, name="train", comment="why")
    site.read({"idle_for": 7200, "uuid": "GPU-a"}, job="7_3", node="g1")
    site.send()
    assert site.last.out.count("Sent to ") == 3 and site.send() == []
    (mail,), (text,), (given,) = site.smtp.mails, chat.texts, site.commanded
    assert (mail["From"], mail["To"], mail["Auto-Submitted"]) == (
        "HPC <hpc@example.org>",
        "user1@example.org",
        "auto-generated",
    )
    assert text == f"```\n{mail['Subject']}\n\n{mail.get_content()}```"
    assert given == {
        "version": 1,
        "kind": "idle",
        "cluster": None,
        "subject": mail["Subject"],
        "text": mail.get_content(),
        "job": "7_3",
        "job_id": 9,
        "name": "train",
        "comment": "why",
        "user": "user1",
        "account": "physics",
        "partition": "gpu",
        "qos": "normal",
        "nodes": "g1",
        "start": "2023-11-14T22:13:20+00:00",
        "gpus_held": 1,
        "gpus": [{"node": "g1", "idx": 0, "uuid": "GPU-a"}],
        "since": "2023-11-15T01:12:50+00:00",
        "seconds": 7200,
        "gpu_hours": 2,
        "single_samples": False,
    }


@pytest.mark.parametrize("name", [HOSTILE, HOSTILE[20:], "=?utf-8?q?=0D=0ABcc:_y@example.com?=", "$user " * 900])
def test_a_name_stays_text(site, chat, name):
    (site.folder / "notify.txt").write_text("$name\n\n$name\n$finding")
    site.configure(chat.config + site.command() + 'template = "notify.txt"')
    site.idle_job(name=name, comment=name)
    assert all(line.isprintable() for line in site.notify().out.split("\n"))
    site.send()
    (mail,), (text,), (given,) = site.smtp.mails, chat.texts, site.commanded
    assert (site.smtp.recipients, mail["Bcc"], "\n" in mail["Subject"]) == (["user1@example.org"], None, False)
    assert "Your job 1 is not using its GPU" in site.text and name.split()[0] in site.text
    assert (text.count("`"), "<" in text, "@here" in text) == (6, False, False)
    assert (given["name"], given["comment"]) == (name, name)


def test_an_outage_of_the_mail_server_only_delays_the_mail(site, chat):
    site.configure(chat.config + "max_per_run = 2")
    site.idle_job()
    site.idle_job("2")
    site.smtp.stop()
    assert site.send(status=1) == [] and site.last.err.count("Connection refused") == 1
    assert "mail: the next run tries 1 more message too" in site.last.err
    site.idle_job("3")
    site.send(status=1)
    site.smtp.start()
    site.read({"state": "busy"}, job="2", age=5)
    assert (site.send(), site.send()) == ([SUBJECT, "Job 3 is not using its GPU"], [])
    assert len(chat.texts) == 3


def test_a_refusal_of_one_mail_holds_up_no_other_and_is_tried_again(site):
    site.idle_job()
    site.idle_job("2", "user2 physics gpu")
    site.smtp.refused = {"user1@example.org": "450 greylisted"}
    assert site.send(status=1) == ["Job 2 is not using its GPU"] and "450 greylisted" in site.last.err
    site.smtp.refused, site.smtp.after_data = {}, "451 queue full"
    assert site.send(status=1) == [] and "451 queue full" in site.last.err
    site.smtp.after_data = "250 OK"
    assert (site.send(), site.send()) == ([SUBJECT], [])


def test_a_mail_that_may_have_arrived_is_not_repeated(site):
    site.idle_job()
    site.smtp.after_data = DROP
    assert site.send(status=1) == [SUBJECT] and "is not sent again" in site.last.err
    site.smtp.after_data = "250 OK"
    assert site.send() == []


def test_a_mail_is_tried_again_if_the_server_left_before_its_text(site, monkeypatch):
    async def leave(server, _):
        server.transport.abort()

    site.idle_job()
    with monkeypatch.context() as patch:
        patch.setattr("aiosmtpd.smtp.SMTP.smtp_DATA", leave)
        assert site.send(status=1) == []
    assert site.send() == [SUBJECT]


def test_a_way_that_has_left_the_config_is_not_waited_for(site):
    site.configure(f'webhook = "http://127.0.0.1:{free_port()}"')
    site.idle_job()
    assert site.send(status=1) == [SUBJECT]
    site.configure()
    assert "user1 was told" in site.explain()


def test_a_slow_lookup_holds_up_no_other_mail(site):
    lookup = site.script("[ $1 = user2 ] || sleep 60")
    site.configure('timeout = "1s"', f'{DOMAIN}address_command = ["{lookup}"]')
    site.idle_job()
    site.idle_job("2", "user2 physics gpu")
    assert site.send(status=1) == ["Job 2 is not using its GPU"]


def test_one_bad_address_does_not_repeat_the_mail_to_the_other_administrators(site):
    site.configure("max_per_run = 1", DOMAIN + 'admins = ["a@example.org", "b@example.org"]')
    site.idle_job()
    site.idle_job("2")
    site.smtp.refused = {"a@example.org": "550 unknown"}
    assert len(site.send(status=1)) == 1 and "550 unknown" in site.last.err
    assert (site.send(status=1), site.smtp.recipients) == ([], ["b@example.org"])


@pytest.mark.parametrize(
    ("fault", "again"),
    [((500, b"oops"), 1), ((429, b"rate_limited"), 1), ((302, b""), 1), (RESET, 0), (HANG, 0), ((504, b""), 0)],
)
def test_a_failed_webhook_is_tried_again_unless_it_may_have_posted(site, chat, fault, again):
    site.configure(chat.config + 'timeout = "1s"' * (fault == HANG))
    site.idle_job()
    chat.fault = fault
    assert site.send(status=1) == [SUBJECT] and "webhook: " in site.last.err
    chat.fault = None
    assert (site.send(), site.send(), len(chat.texts)) == ([], [], again)


def test_a_text_that_the_webhook_refuses_holds_up_no_other(site, chat):
    site.configure(chat.config, mail=None)
    site.idle_job()
    site.idle_job("2")
    chat.fault = 400, b"invalid_payload"
    site.send(status=1)
    assert len(chat.requests) == 2


def test_an_owner_whom_nothing_reaches_does_not_count_as_told(site):
    site.configure(mail='admins = ["admin@example.org"]')
    site.idle_job()
    assert site.send() == [] and "no way to send" in site.last.out
    assert "no way to reach them" in (shown := site.notify().out) and "nothing to send" in shown
    site.configure()
    assert site.send() == [SUBJECT]


def test_the_url_of_a_webhook_is_never_shown(site, chat):
    site.idle_job()
    for url in (f"{chat.url}{PATH}2", f"http://127.0.0.1:{free_port()}{PATH}", f"ftp://chat{PATH}"):
        site.configure(f'webhook = "{url}"')
        done = site.notify("--send")
        assert done.status == 1 + url.startswith("ftp") and "webhook" in done.err
        assert PATH[7:] not in done.out + done.err + site.notify().out + (site.folder / "state/notify.json").read_text()


@pytest.mark.parametrize(
    ("script", "said", "again"),
    [
        ("echo no >&2; exit 3", "exit status 3, no", 1),
        ("sleep 60", "is not sent again", 0),
        (None, "may not be run", 1),
    ],
)
def test_a_failed_command(site, script, said, again):
    site.configure(site.command() + 'timeout = "1s"' * (not again), mail=None)
    site.script(script, "command").chmod(0o755 if script else 0o644)
    site.idle_job()
    site.send(status=1)
    assert said in site.last.err
    site.command()
    site.send()
    assert len(site.commanded) == again


def test_an_outage_of_slurm_sends_nothing_and_loses_nothing(site):
    site.idle_job()
    site.slurm.down = True
    assert site.send(status=1) == []
    site.slurm.down = False
    assert site.send() == [SUBJECT]


@pytest.mark.parametrize("tls", ["starttls", "implicit"])
def test_tls_and_a_login(site, tls):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(site.folder / "ca.pem")
    site.idle_job()
    with MailServer(authority.issue_cert("127.0.0.1"), tls, (b"hpc", b"open sesame")) as site.smtp:
        login = DOMAIN + 'tls = "implicit"\n' * (tls == "implicit") + 'username = "hpc"\npassword = "open sesame'
        site.configure("", login + '"')
        assert site.send(status=1) == [] and "is not trusted" in site.last.err
        for wrong, said in (("s", "check username and password"), ("ü", "only ASCII")):
            site.configure('ca_file = "ca.pem"', f'{login}{wrong}"')
            assert site.send(status=1) == [] and said in site.last.err and "sesame" not in site.last.err
        site.configure('ca_file = "ca.pem"', login + '"')
        assert site.send() == [SUBJECT]


def test_a_password_is_not_sent_to_a_server_without_tls(site):
    site.configure("", DOMAIN + 'username = "hpc"\npassword = "open sesame"')
    site.idle_job()
    assert site.send(status=1) == [] and "STARTTLS" in site.last.err


def test_sendmail(site):
    program = site.script('echo "$@" > arguments; cat > mail')
    site.configure(mail=DOMAIN, server=f'[notify.mail]\nsender = "hpc@example.org"\nsendmail = "{program}"\n')
    site.idle_job(name="tüv")
    site.send()
    mail = email.message_from_bytes((site.folder / "mail").read_bytes(), policy=email.policy.default)
    assert (site.folder / "arguments").read_text() == "-i -f hpc@example.org -- user1@example.org\n"
    assert (mail["Subject"], "(tüv)" in mail.get_content()) == (SUBJECT, True)


def test_addresses_come_from_the_map_then_the_command_then_the_domain(site):
    lookup = site.script("case $1 in user[12]) echo $1@dir.example.org;; user4) exit 1;; user5) echo 'a@b, c@d';; esac")
    site.configure(mail=f'{DOMAIN}address_command = ["{lookup}"]\naddresses = {{ user1 = "one@example.org" }}')
    for job in "12345":
        site.idle_job(job, f"user{job} physics gpu")
    site.idle_job("6", "-oQ physics gpu")
    site.send(status=1)
    assert site.smtp.recipients == ["one@example.org", "user2@dir.example.org", "user3@example.org"]
    assert (site.last.err.count("failed for user4"), site.last.err.count("is not an address")) == (1, 2)


def test_a_user_without_an_address_is_reported(site):
    site.configure(mail='addresses = { user2 = "two@example.org" }')
    site.idle_job()
    assert "no mail (user1 has no address" in site.notify().out
    assert site.send(status=1) == [] and "user1 has no address" in site.last.err


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n"), ("cp1252", "\r")])
def test_a_template_of_the_site(site, encoding, newline):
    text = "\nSubject: Prüfung: $job \n\n$user kostet $$5 auf ${partition}: $rule, $duration\n.\n..\n"
    (site.folder / "notify.txt").write_text(text, encoding, newline=newline)
    site.configure('template = "notify.txt"')
    site.idle_job()
    assert site.send() == ["Prüfung: 1"]
    assert site.smtp.mails[0].get_content() == "user1 kostet $5 auf gpu: idle, 3 h\n.\n..\n"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("Hi\n\n$USER", "$USER is not a placeholder"),
        ("Hi\n\n5 $ an hour", "write $$"),
        ("Hi $user", "the message below it"),
        ("Subject:\n\nHello\nthere", "the subject on the first line"),
        ("Hi\n" + "x" * 70_000, "64 KiB"),
        (None, "cannot read"),
    ],
    ids=range(6),
)
def test_a_bad_template_is_refused_before_anything_is_due(site, text, problem):
    if text is not None:
        (site.folder / "notify.txt").write_text(text)
    site.configure('template = "notify.txt"')
    assert site.send(status=2) == [] and problem in site.last.err


@pytest.mark.parametrize(
    ("keys", "mail", "problem"),
    [
        ("", None, "nowhere to send"),
        ("command = []", None, "notify.command: is empty"),
        ('ca_file = "none.pem"', DOMAIN, "notify.ca_file"),
        ('timeout = "30d"', DOMAIN, "too large"),
        ('webhook = "chat.example.org/x"', DOMAIN, "notify.webhook: must be a URL"),
        ("", 'domain = ".example.org"', "after the @"),
        ("", "", "notify.mail.domain: missing"),
        ("", 'domain = "@example.org"', "after the @"),
        ("", 'admins = ["a@b\\nBcc: c@d"]', "is not an address"),
        ("", DOMAIN + 'host = "smtp://mail:25"', "a name alone"),
        ("", DOMAIN + 'host = "mail:25"', "a name alone"),
        ("", DOMAIN + 'host = "mail"\nsendmail = "/bin/true"', "keep one of them"),
        ("", DOMAIN + 'username = "a"', "notify.mail.password: missing"),
        ("", DOMAIN + 'host = "mail"\ntls = "none"\nusername = "a"\npassword = "b"', "in the clear"),
    ],
)
def test_a_bad_config(site, keys, mail, problem):
    site.configure(keys, mail, '[notify.mail]\nsender = "hpc@example.org"\n')
    assert site.send(status=2) == [] and problem in site.last.err
