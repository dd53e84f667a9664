"""Pieces of the generated pages."""

from collections.abc import Iterable, Sequence
from pathlib import Path


def introduction(name: str) -> str:
    """The written part of a page, from the file of that name beside this one."""
    note = f"<!-- Made by `make generate` from tools/{name} and the declarations in exporter/. -->\n"
    return note + (Path(__file__).parent / name).read_text(encoding="utf-8").rstrip()


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)
