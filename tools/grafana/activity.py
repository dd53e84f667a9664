"""How the dashboards show SM and tensor activity, which only some cards give."""

from tools.grafana.tables import Column

FIELDS = {"SM activity": "sm_activity", "Tensor activity": "tensor_activity"}
NEEDS = "It needs NVML on the node, and a card from Hopper on. In MIG mode, only the instances have it."
UNREAD = "no data: it needs NVML, and a card from Hopper on"
_MEANINGS = "The share of the streaming multiprocessors that were busy.", "The share of time with tensor operations."

COLUMNS = {title: Column(f'"{field}"', "percent", 80, decimals=0) for title, field in FIELDS.items()}
# The title, description and expression of each.
GRAPHS = [
    (title, f"{meaning} {NEEDS}", f'mean("{field}")')
    for (title, field), meaning in zip(FIELDS.items(), _MEANINGS, strict=True)
]
