"""A stand-in for Netatmo's cloud, in which each refresh invalidates the pair of tokens before it."""

import secrets
import threading
import time

import pytest

from tests.support.standins.site import Site

STATIONS, COACHES, TOKEN = "/api/getstationsdata", "/api/gethomecoachsdata", "/oauth2/token"


def device(name, celsius, humidity=None, *, kind="NAMain", age=120, **more):
    data = {"time_utc": int(time.time()) - age, "Temperature": celsius} | ({"Humidity": humidity} if humidity else {})
    identity = ":".join(["70", "ee", "50", *(secrets.token_hex(1) for _ in range(3))])
    return {"_id": identity, "type": kind, "module_name": name, "reachable": True, "dashboard_data": data} | more


class Account:
    def __init__(self, stations=(), coaches=()):
        self.devices = {STATIONS: list(stations), COACHES: list(coaches)}
        self.scopes = {STATIONS, COACHES}
        self.generate()

    def generate(self):
        """What the token generator does: `first_token` is for the config."""
        self.rotate()
        self.first_token = self.refresh

    def rotate(self):
        self.access, self.refresh = (f"5c81|{secrets.token_hex(16)}" for _ in range(2))


class Netatmo:
    """Its first account has "Indoor" (21.5 °C, 40 %), its module "Cold aisle" (18 °C) and the coach "Office" (23.4)."""

    client_id, client_secret = "app-1", "app secret&=+"

    def __init__(self, certificate=None):
        module = device("Cold aisle", 18, 45, kind="NAModule4", battery_percent=80)
        station = device("Indoor", 21.5, 40, station_name="Data centre", modules=[module])
        self.account = Account([station], [device("Office", 23.4, 50, kind="NHC")])
        self.accounts = [self.account]
        self.faults = {}  # path -> the reply that it gives instead
        self.after_rotation = lambda: None  # runs while the client waits for its new tokens
        self.refreshes = 0
        self._lock = threading.Lock()
        self._site = Site(self._answer, certificate)
        self.url, self.requests, self.close = self._site.url, self._site.requests, self._site.close

    def config(self, name="machine_room", module="Indoor", account=None):
        """A `[[room]]` table."""
        return (
            f'[[room]]\nname = "{name}"\nsource = "netatmo"\nurl = "{self.url}"\n'
            f'client_id = "{self.client_id}"\nclient_secret = "{self.client_secret}"\n'
            f'refresh_token = "{(account or self.account).first_token}"\n'
        ) + (f'module = "{module}"\n' if module else "")

    def count(self, path):
        return sum(request.path == path for request in self.requests)

    def _answer(self, request):
        if request.path in self.faults:
            return self.faults[request.path]
        if (request.method, request.path) == ("POST", TOKEN):
            return self._refresh(request.form)
        bearer = request.headers.get("Authorization")
        account = next((one for one in self.accounts if bearer == f"Bearer {one.access}"), None)
        if not account:
            return 403, {"error": {"code": 3, "message": "Access token expired"}}
        if request.path not in account.scopes:
            return 403, {"error": {"code": 13, "message": "Application does not have the good scope rights"}}
        body = {"devices": account.devices[request.path], "user": {"mail": "owner@example.org"}}
        return 200, {"status": "ok", "time_server": int(time.time()), "body": body}

    def _refresh(self, form):
        if (form.get("client_id"), form.get("client_secret")) != (self.client_id, self.client_secret):
            return 400, {"error": "invalid_client"}
        with self._lock:
            account = next((one for one in self.accounts if form.get("refresh_token") == one.refresh), None)
            if not account or form.get("grant_type") != "refresh_token":
                return 400, {"error": "invalid_grant"}
            account.rotate()
            self.refreshes += 1
            reply = {"access_token": account.access, "refresh_token": account.refresh, "expires_in": 10800}
        self.after_rotation()
        return 200, reply


@pytest.fixture
def netatmo():
    made = Netatmo()
    yield made
    made.close()
