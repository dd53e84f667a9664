"""A series for each reservation."""

from collections.abc import Iterator

from exporter.core.points import Field, Measurement, Point
from exporter.sources.slurm.snapshot import Snapshot

RESERVATION = Measurement(
    "slurm_reservation",
    "Each present or future reservation.",
    tags={"reservation": "Its name."},
    fields={
        "active": Field(int, "1 between its start and its end, else 0."),
        "maintenance": Field(int, "1 if it has the MAINT flag, else 0."),
        "nodes": Field(int, "Its nodes."),
        "cores": Field(int, "Its cores."),
        "start_time": Field(int, "Its start.", "epoch s"),
        "end_time": Field(int, "Its end.", "epoch s"),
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
