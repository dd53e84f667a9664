"""A series for each license."""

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


def license_points(snapshot: Snapshot) -> Iterator[Point]:
    for one in snapshot.licenses or ():
        yield LICENSE.point(
            snapshot.time, one.name, total=one.total, used=one.used, free=one.free, reserved=one.reserved
        )
