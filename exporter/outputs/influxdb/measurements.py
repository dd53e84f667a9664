"""What the InfluxDB output writes about itself."""

from exporter.core.points import Field, Kind, Measurement, Point
from exporter.outputs.influxdb.status import DeliveryStatus

DELIVERY = Measurement(
    "exporter_delivery",
    "The state of the spool and of delivery to InfluxDB. These points are spooled too, so an outage appears once it "
    "is over. The counters continue across restarts. The figures cover the raw and the long-term spool together.",
    tags={"host": "The exporter's host."},
    fields={
        "ok": Field(int, "1 if the last attempt to send a round succeeded, otherwise 0."),
        "backlog_points": Field(int, "Points waiting to be sent, not counting the current round."),
        "backlog_bytes": Field(int, "The size of the backlog on disk.", "bytes"),
        "backlog_age": Field(int, "The age of the oldest spool file, or 0 if there is no backlog.", "s"),
        "set_aside": Field(int, "Refused points that are kept for `cluster-exporter spool --resend`."),
        "stored": Field(int, "Counter of points that InfluxDB acknowledged.", kind=Kind.COUNTER),
        "refused": Field(int, "Counter of points that InfluxDB refused.", kind=Kind.COUNTER),
        "evicted": Field(int, "Counter of points dropped because the spool was full.", kind=Kind.COUNTER),
        "damaged": Field(int, "Counter of points in damaged spool files.", kind=Kind.COUNTER),
        "last_success": Field(int, "When points were last stored.", "epoch s"),
        "last_error": Field(str, "The most recent error from a failed write or a refused line."),
        "last_error_time": Field(int, "When `last_error` occurred.", "epoch s"),
    },
)


def delivery_point(time: float, host: str, status: DeliveryStatus) -> Point:
    return DELIVERY.point(
        time,
        host,
        ok=status.ok,
        backlog_points=status.backlog_points,
        backlog_bytes=status.backlog_bytes,
        backlog_age=max(0, time - (status.backlog_since or time)),
        set_aside=status.set_aside_points,
        stored=status.stored,
        refused=status.refused,
        evicted=status.evicted,
        damaged=status.damaged,
        last_success=status.last_delivery,
        last_error=status.last_error,
        last_error_time=status.last_error_time,
    )
