"""Licences and reservations."""

from collections.abc import Iterator

from exporter.core.points import Field, Measurement, Point
from exporter.sources.slurm.snapshot import Snapshot

LICENSE = Measurement(
    "slurm_license",
    "Each licence that Slurm hands out.",
    tags={"license": "Its name."},
    fields={
        "total": Field(int, "Licences."),
        "used": Field(int, "Those that jobs hold."),
        "free": Field(int, "Those that are free."),
        "reserved": Field(int, "Those in reservations."),
    },
)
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


def booking_points(snapshot: Snapshot) -> Iterator[Point]:
    time = snapshot.time
    for kind in snapshot.licenses or ():
        yield LICENSE.point(time, kind.name, total=kind.total, used=kind.used, free=kind.free, reserved=kind.reserved)
    for booked in snapshot.reservations or ():
        yield RESERVATION.point(
            time,
            booked.name,
            active=booked.start <= time and (booked.end is None or time < booked.end),
            maintenance=booked.maintenance,
            nodes=booked.nodes,
            cores=booked.cores,
            start_time=booked.start,
            end_time=booked.end,
        )
