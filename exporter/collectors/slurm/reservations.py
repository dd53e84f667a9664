"""A series for each reservation."""

from collections.abc import Iterator

from exporter.core.points import Field, Measurement, Point
from exporter.sources.slurm.snapshot import Snapshot

RESERVATION = Measurement(
    "slurm_reservation",
    "Each current or future reservation.",
    tags={"reservation": "The reservation's name."},
    fields={
        "active": Field(int, "1 between its start and its end, else 0."),
        "maintenance": Field(int, "1 if it has the MAINT flag, else 0."),
        "nodes": Field(int, "Reserved nodes."),
        "cores": Field(int, "Reserved cores."),
        "start_time": Field(int, "When the reservation starts.", "epoch s"),
        "end_time": Field(int, "When the reservation ends.", "epoch s"),
    },
)


def reservation_points(snapshot: Snapshot) -> Iterator[Point]:
    time = snapshot.time
    for reservation in snapshot.reservations or ():
        yield RESERVATION.point(
            time,
            reservation.name,
            active=reservation.start <= time and (reservation.end is None or time < reservation.end),
            maintenance=reservation.maintenance,
            nodes=reservation.nodes,
            cores=reservation.cores,
            start_time=reservation.start,
            end_time=reservation.end,
        )
