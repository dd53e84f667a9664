"""A series for each license."""

from collections.abc import Iterator

from exporter.core.points import Field, Measurement, Point
from exporter.sources.slurm.snapshot import Snapshot

LICENSE = Measurement(
    "slurm_license",
    "Each license that Slurm manages.",
    tags={"license": "The license's name."},
    fields={
        "total": Field(int, "All licenses."),
        "used": Field(int, "Licenses held by jobs."),
        "free": Field(int, "Free licenses."),
        "reserved": Field(int, "Licenses in reservations."),
    },
)


def license_points(snapshot: Snapshot) -> Iterator[Point]:
    for one in snapshot.licenses or ():
        yield LICENSE.point(
            snapshot.time, one.name, total=one.total, used=one.used, free=one.free, reserved=one.reserved
        )
