"""What the vendors' shell scripts share: how one is put together, and how its output is divided."""

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from exporter.core.deadline import Deadline
from exporter.core.errors import Timeout
from exporter.core.process import Child

CANNOT_RUN = (126, 127)
MAX_BYTES = 2**24
_SECTION = re.compile(r"^@@(\w+) (\d+) (\S*)\n(.*?)\n@@end$", re.MULTILINE | re.DOTALL)
_PID = re.compile(r"@@pid (\d{1,8})")
_CGROUP = re.compile(r"^/proc/(\d{1,8})/cgroup:(.*)$", re.MULTILINE)


class ProbeState(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is kept about a node from one probe to the next."""

    refused: tuple[str, ...] = ()  # the columns that its nvidia-smi does not know
    driver: str | None = None  # when it refused them
    stuck: int | None = None  # the pid of a program that did not return


class Section(NamedTuple):
    status: int
    subject: str  # such as the columns asked for, or the one card asked about
    text: str


Sections = defaultdict[str, list[Section]]


@cache
def _body(path: str) -> str:
    lines = (Path(__file__).parent / path).read_text().splitlines()
    return "\n".join(line for line in lines if line and not line.lstrip().startswith("#"))


def make_script(variables: Mapping[str, str], *paths: str) -> str:
    """In braces, so that a shell that reads it from stdin has all of it before anything else can read there."""
    settings = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    return "\n".join(["{", *settings, *map(_body, ("probe.sh", *paths)), "} </dev/null\n"])


def read_output(child: Child, deadline: Deadline) -> bytes:
    """Ends the child. After a timeout, the output shows how far it got."""
    output = b""
    with child, suppress(Timeout):
        for chunk in child.chunks(deadline, MAX_BYTES):
            output += chunk
    return output


def split_sections(output: str) -> Sections:
    """The complete ones, by name."""
    sections: Sections = defaultdict(list)
    for name, status, subject, text in _SECTION.findall(output):
        sections[name].append(Section(int(status), subject, text))
    return sections


def stuck_pid(output: str) -> int | None:
    """If the probe was killed while a program ran, the last line has that program's pid."""
    last = _PID.fullmatch(output.replace("@@stuck\n", "").rstrip().rpartition("\n")[2])
    return int(last[1]) if last else None


def cgroups_by_pid(sections: Sections) -> dict[int, str]:
    paths: defaultdict[int, dict[str, None]] = defaultdict(dict)  # a process on two cards is listed twice
    for section in sections["cgroups"]:
        for pid, line in _CGROUP.findall(section.text):
            paths[int(pid)][f"{line}\n"] = None
    return {pid: "".join(lines) for pid, lines in paths.items()}
