"""The demo's `[notify]` section, and a store that also has the GPUs' newest readings."""

from collections.abc import Iterator, Mapping

from exporter.collectors.gpu_jobs.measurements import JOB
from exporter.core.points import Measurement, Point
from exporter.demo import cluster, jobs
from exporter.demo.hardware import card_uuid
from exporter.demo.store import DemoStore
from exporter.outputs.notify.settings import MailSettings, NotifySettings
from exporter.store.store import Condition, Window

SETTINGS = NotifySettings(
    digest_above=100, mail=MailSettings(sender="hpc@example.org", admins=("hpc@example.org",), domain="example.org")
)


def _readings(now: int) -> Iterator[Point]:
    for job in (job for job in jobs.running(now) if job.node != cluster.MIG_NODE):
        for gpu in job.gpus:
            idle, lasted = gpu not in job.busy, now - job.start
            yield JOB.point(
                *(now, job.node, str(gpu), "head"),
                job=str(job.id),
                job_start=job.start,
                job_gpus=len(job.gpus),
                uuid=card_uuid(job.node, gpu),
                samples=60,
                state="idle" if idle else "busy",
                idle_for=lasted * idle,
                stalled_for=lasted * job.hung,
            )


class NotifyStore(DemoStore):
    def _stored(self, measurement: Measurement, window: Window, where: Mapping[str, Condition]) -> Iterator[Point]:
        if measurement is JOB and not where and window.holds(self._now - 1):
            return _readings(self._now - 1)
        return super()._stored(measurement, window, where)
