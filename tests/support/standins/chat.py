"""An incoming webhook. As Slack and Mattermost do, it takes JSON that has a text, and answers `ok`."""

import json

import pytest

from tests.support.standins.influx import FaultProxy

PATH = "/hooks/s3cr3tT0ken"


class Chat(FaultProxy):
    """`fault` is an answer in place of `ok`."""

    def __init__(self):
        super().__init__()
        self.texts, self.fault, self.rule = [], None, self._answer

    @property
    def config(self):
        return f'webhook = "{self.url}{PATH}"\n'

    def _answer(self, request):
        if self.fault:
            return self.fault
        if request.path != PATH:
            return 404, f"no webhook at {request.path}".encode()
        if request.headers["Content-Type"] != "application/json" or not (text := json.loads(request.body).get("text")):
            return 400, b"invalid_payload"
        self.texts.append(text)
        return 200, b"ok"


@pytest.fixture
def chat():
    with Chat() as server:
        yield server
