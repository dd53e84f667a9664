"""The `[slurm]` section."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import field

from exporter.core.config.keys import BadKey, Key, Polled, Secret, check_url

_KEYS_OF = {"rest": ("url", "user", "token", "token_command", "ca_file"), "replay": ("directory",)}


class SlurmSettings(Polled, kw_only=True, frozen=True):
    source: Annotated[
        Literal["cli", "rest", "pyslurm", "replay"],
        Key("How to query Slurm: with its clients, slurmrestd or pyslurm. `replay` reads a saved capture."),
    ] = "cli"
    collect: Annotated[bool, Key("Set to false on a GPU node that needs this section only to find the clients.")] = True
    bin_dir: Annotated[
        Path | None, Key("The folder of scontrol, squeue and sdiag. Default: found on `$PATH`.", '"/opt/slurm/bin"')
    ] = None
    slurm_conf: Annotated[
        Path | None, Key("The path of slurm.conf. Default: `$SLURM_CONF`, else Slurm's own.", '"/etc/slurm/slurm.conf"')
    ] = None
    url: Annotated[
        str | None, Key("For `rest`: slurmrestd, at `http://`, `https://` or `unix:///path`.", '"http://head:6820"')
    ] = None
    user: Annotated[str | None, Key("For `rest`: the user that the token belongs to.", '"slurm"')] = None
    token: Annotated[Secret | None, Key("For `rest`: a JSON web token.")] = None
    token_command: Annotated[
        tuple[str, ...] | None,
        Key(
            "For `rest`, in place of `token`: a command that prints a token. It runs again when the token is refused.",
            '["scontrol", "token", "lifespan=3600"]',
        ),
    ] = None
    ca_file: Annotated[
        Path | None, Key("For `rest`: the CA certificates to trust. Default: the system's.", '"/etc/ssl/site-ca.pem"')
    ] = None
    directory: Annotated[
        Path | None, Key("For `replay`: a folder that `cluster-exporter capture` wrote.", '"slurm-capture"')
    ] = None
    gpu_gres: Annotated[
        tuple[str, ...], Key("The names of other GRES that are counted as `gpu` is, such as Ascend's.", '["npu"]')
    ] = ()
    per_node: Annotated[bool, Key("Write `slurm_node`, a series for each node.")] = True
    per_user: Annotated[
        bool | None,
        Key("Write `slurm_user`, a series for each user. Default: true, unless Slurm has PrivateData set.", "true"),
    ] = None
    per_account: Annotated[bool, Key("Write `slurm_account`, a series for each account.")] = True
    max_names: Annotated[
        int, Key("How many users and how many accounts get a series. The rest are summed as `(other)`.", least=1)
    ] = 200
    groups: Annotated[
        dict[str, tuple[str, ...]],
        Key("Sets of partitions that are reported as if each were one partition.", '{ gpu = ["tasna", "vesta"] }'),
    ] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for source, keys in _KEYS_OF.items():
            for key in keys:
                if self.source != source and getattr(self, key) is not None:
                    raise BadKey(key, f'is only for source = "{source}": set that, or remove this key')
        if self.source == "rest":
            self._check_rest()
        if self.source == "replay" and not self.directory:
            raise BadKey("directory", 'missing: source = "replay" needs the folder of a capture')
        if not all(re.fullmatch(r"[\w-]+", name) and name not in ("shard", "mps") for name in self.gpu_gres):
            raise BadKey("gpu_gres", 'must have names from GresTypes that stand for whole devices, such as ["npu"]')
        if self.gpu_gres and self.source == "pyslurm":
            raise BadKey("gpu_gres", 'cannot be used with source = "pyslurm": set source to "cli" or "rest"')
        for name, partitions in self.groups.items():
            if name in ("all", ""):
                raise BadKey("groups", f"a group cannot be named {name!r}: `all` is the whole cluster; rename it")
            if not partitions:
                raise BadKey(f"groups.{name}", "is empty: list its partitions, or remove it")

    def _check_rest(self) -> None:
        if not self.url:
            raise BadKey("url", 'missing: source = "rest" needs a URL, such as url = "http://head:6820"')
        check_url("url", self.url, ("http", "https", "unix"))
        if self.token and self.token_command is not None:
            raise BadKey("token_command", "token is given too: keep one of them")
        if self.token_command is not None and not (self.token_command and self.token_command[0]):
            raise BadKey("token_command", 'is empty: give a program and its arguments, such as ["scontrol", "token"]')
