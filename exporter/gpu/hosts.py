"""Host lists, such as `vesta[1-2],tasna[01-16]`."""

import math
import re

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

from exporter.errors import excerpt

MAX_NODES = 100_000
# ssh would take a name that starts with a dash for an option.
NODE_NAME = re.compile(r"\w[\w.:-]{0,252}", re.ASCII)
_ITEM = re.compile(r"(?:[^,\s\[]|\[[^\]]*\]?)+")


def _size(item: str) -> int:
    """No less than the number of names, without building them."""
    return math.prod(
        sum(abs(int(last or first) - int(first)) + 1 for first, last in re.findall(r"(\d{1,18})(?:-(\d{1,18}))?", part))
        for part in re.findall(r"\[([^\]]*)\]", item)
    )


def expand(text: str) -> list[str]:
    """Raises ValueError."""
    items = _ITEM.findall(text)
    if sum(map(_size, items)) > MAX_NODES:
        raise ValueError(f"names more than {MAX_NODES:,} nodes: check its ranges")
    mend = 'write a host list such as "gpu[01-16],vesta1"'
    try:
        names = list(NodeSet(",".join(items), resolver=RESOLVER_NOGROUP))
    except (NodeSetException, ValueError) as error:
        raise ValueError(f"cannot be read ({excerpt(str(error), 80)}): {mend}") from None
    for name in names or [""]:
        if not NODE_NAME.fullmatch(name):
            raise ValueError(f"{excerpt(name, 80)!r} is not a node's name: {mend}")
    return names
