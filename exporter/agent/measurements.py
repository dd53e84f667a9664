"""Finds the declarations of measurements."""

import importlib
import pkgutil
from collections.abc import Iterator

from exporter.core.points import Measurement


def declared_in(*packages: str) -> list[Measurement]:
    def walk(package: str) -> Iterator[object]:
        for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
            for value in vars(importlib.import_module(module.name)).values():
                yield from value.values() if isinstance(value, dict) else [value]

    return list({item: 0 for package in packages for item in walk(package) if isinstance(item, Measurement)})
