"""Headless Chromium with no network but loopback, driven over the DevTools pipe."""

import base64
import contextlib
import json
import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from tests.support.servers.debian import unpack
from tests.support.servers.launch import Server

_FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def _program(folder):
    if found := shutil.which("chromium") or shutil.which("google-chrome"):
        return found, {}
    unpacked = unpack("chromium", "fonts-liberation")
    fonts = folder / "fonts.conf"
    fonts.write_text(
        f"<fontconfig><dir>{unpacked.root}/usr/share/fonts</dir><cachedir>{folder}/fonts</cachedir>"
        "<alias><family>monospace</family><prefer><family>Liberation Mono</family></prefer></alias>"
        '<match><edit name="family" mode="append_last"><string>Liberation Sans</string></edit></match></fontconfig>'
    )
    libraries = [unpacked.env["LD_LIBRARY_PATH"], *map(str, unpacked.root.glob("usr/lib/*/pulseaudio"))]
    env = {"LD_LIBRARY_PATH": os.pathsep.join(libraries), "FONTCONFIG_FILE": str(fonts)}
    return unpacked.root / "usr/lib/chromium/chromium", env


class Browser:
    """One tab. `errors` and `requests` are those since the last `open`."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self._number = 0
        self._session = None
        self._events = []
        if os.geteuid() == 0 or not self._launch():
            assert self._launch("--no-sandbox"), self._server.log.read_text()[-3000:]
        target = self._call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self._call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        for domain in ("Page", "Runtime", "Log", "Network"):
            self._call(f"{domain}.enable")

    def _launch(self, *flags):
        """False if it ends at once, as where its sandbox cannot start."""
        program, env = _program(self._folder)
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(120)
        self._unread = b""
        with theirs:
            wiring = f'exec "$@" 3<&{theirs.fileno()} 4>&3'
            command = ["bash", "-c", wiring, "-", program, *_FLAGS, *flags, f"--user-data-dir={self._folder}/profile"]
            env |= {"HOME": str(self._folder)}
            self._server = Server(command, self._folder / "chromium.log", env, pass_fds=[theirs.fileno()])
        try:
            self._call("Browser.getVersion")
        except ConnectionError:
            self.close()
            return False
        return True

    def close(self):
        self._server.kill()
        self._socket.close()

    def _receive(self):
        while b"\0" not in self._unread:
            if not (data := self._socket.recv(1 << 20)):
                raise ConnectionError(f"Chromium ended:\n{self._server.log.read_text()[-3000:]}")
            self._unread += data
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def _call(self, method, **params):
        self._number += 1
        session = {"sessionId": self._session} if self._session else {}
        self._socket.sendall(
            json.dumps({"id": self._number, "method": method, "params": params} | session).encode() + b"\0"
        )
        while (message := self._receive()).get("id") != self._number:
            self._events.append(message)
        assert "error" not in message, message
        return message["result"]

    def _seen(self, method):
        return [event["params"] for event in self._events if event.get("method") == method]

    def set_time_zone(self, name):
        self._call("Emulation.setTimezoneOverride", timezoneId=name)

    def resize(self, width, height):
        self._call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def open(self, place, width=1320, height=2400):
        """A URL, or else a file, which is opened offline."""
        offline = not str(place).startswith("http:")
        unlimited = {"latency": 0, "downloadThroughput": -1, "uploadThroughput": -1}
        self._call("Network.emulateNetworkConditions", offline=offline, **unlimited)
        self.resize(width, height)
        self._events.clear()
        self._call("Page.navigate", url=Path(place).as_uri() if offline else place)
        while not self._seen("Page.loadEventFired"):
            self._events.append(self._receive())

    def screenshot(self, width, height):
        """The top left of the page, as PNG."""
        clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        return base64.b64decode(self._call("Page.captureScreenshot", clip=clip)["data"])

    def evaluate(self, script):
        reply = self._call("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def mouse(self, kind, x, y, clicks=1):
        """`kind` is Pressed, Moved or Released."""
        held = int(kind != "Released")
        self._call(
            "Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, button="left", buttons=held, clickCount=clicks
        )

    @property
    def errors(self):
        self.evaluate("0")  # events come before its answer
        return [
            *self._seen("Runtime.exceptionThrown"),
            *(
                call
                for call in self._seen("Runtime.consoleAPICalled")
                if call["type"] in ("error", "warning", "assert")
            ),
            *(entry for entry in self._seen("Log.entryAdded") if entry["entry"]["level"] == "error"),
        ]

    @property
    def requests(self):
        urls = (event["request"]["url"] for event in self._seen("Network.requestWillBeSent"))
        return [url for url in urls if not url.startswith("data:")]


@contextlib.contextmanager
def started():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, contextlib.closing(Browser(folder)) as made:
        yield made


@pytest.fixture(scope="module")
def browser():
    with started() as made:
        yield made
