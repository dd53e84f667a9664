"""The files of sysfs that were read, here or over ssh, and the numbers in them."""

import re
from collections.abc import Callable
from typing import NamedTuple, Self

from exporter.sources.devices.values import Missing

_GREP_ERROR = re.compile(r"grep: ([^:]+): (.+)")
_ABSENT = ("No such file or directory", "Not a directory")
# What amdgpu answers for a sensor that the card lacks. While it sleeps or resets, it answers EPERM or EBUSY.
_UNSUPPORTED = (*_ABSENT, "Invalid argument", "Operation not supported", "No data available", "Permission denied")


class Files(NamedTuple):
    texts: dict[str, str]  # by path, from /sys
    errors: dict[str, str]  # strerror's words

    @classmethod
    def from_grep(cls, output: str) -> Self:
        files = cls({}, {})
        for line in output.split("\n"):
            if failed := _GREP_ERROR.fullmatch(line):
                files.errors[failed[1]] = failed[2]
            elif ":" in line:
                path, _, text = line.partition(":")
                files.texts[path] = f"{files.texts.get(path, '')}{text}\n"
        return files

    def has(self, path: str) -> bool:
        return path in self.texts or self.errors.get(path, _ABSENT[0]) not in _ABSENT

    def text(self, path: str) -> str:
        return self.texts.get(path, "").strip("\0\n ")

    def matching(self, pattern: str) -> list[re.Match[str]]:
        return list(filter(None, map(re.compile(pattern).fullmatch, self.texts)))

    def value(self, path: str, parse: Callable[[str], object]) -> object:
        if (error := self.errors.get(path)) and error not in _UNSUPPORTED:
            return Missing.LOST if error == "No such device" else Missing.FAULTY
        try:
            return parse(text) if (text := self.text(path)) else None
        except ValueError:
            return Missing.FAULTY
