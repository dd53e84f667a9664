"""The settings of each kind of `[[room]]`. Every run imports them, so they stand apart from the code that reads."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from exporter.settings import Key, Polled, Secret, check_url

CaFile = Annotated[
    Path | None, Key("The CA that signed the server's certificate. Default: the system's.", '"/etc/ssl/site-ca.pem"')
]


@dataclass(frozen=True, kw_only=True)
class Room(Polled):
    name: Annotated[str, Key("The `room` tag.", '"machine_room"')]


@dataclass(frozen=True, kw_only=True)
class NetatmoSettings(Room):
    source: Annotated[Literal["netatmo"], Key("A Netatmo weather station, one of its modules, or a Home Coach.")]
    client_id: Annotated[Secret, Key("Of your app at dev.netatmo.com.")]
    client_secret: Annotated[Secret, Key("Of the same app.")]
    refresh_token: Annotated[
        Secret, Key("From the app's token generator. It is used once; its successors are kept in `state_dir`.")
    ]
    module: Annotated[
        str | None, Key("The `module_name` or `_id` of a station or module. Default: the only one.", '"Indoor"')
    ] = None
    url: Annotated[str, Key("The base of the API.")] = "https://api.netatmo.com"
    proxy: Annotated[str | None, Key("An HTTP proxy that reaches the API.", '"http://proxy.example.org:3128"')] = None
    ca_file: CaFile = None

    def __post_init__(self) -> None:
        check_url("url", self.url)
        if self.proxy:
            check_url("proxy", self.proxy)


RoomSettings = NetatmoSettings
