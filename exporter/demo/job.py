"""What the demo cluster's Slurm says of one job."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.demo import jobs, slurm
from exporter.demo.accounting import run_of
from exporter.demo.cluster import HOUR
from exporter.sources.slurm.accounting.records import Limit
from exporter.sources.slurm.job.records import Found, JobRun, Obstacles, Place, Waiting


class DemoJobs:
    def __init__(self) -> None:
        self._now = int(time.time())
        self._reasons = slurm.reasons(jobs.pending(self._now), self._now)

    def find(self, job: str, deadline: Deadline) -> Found:
        now = self._now
        if not (found := jobs.with_id(int(job), now) if job.isdecimal() else None):
            raise Failure(f"the demo has no job {job}: try {self._examples()}")
        run, waiting = run_of(found), None
        if found.end > now:
            unknown = dict.fromkeys(("end", "exit_code", "signal", "energy", "cpu_time", "memory_peak"))
            run = replace(run, state="running", elapsed=max(now - found.start, 0), **unknown)
        if reason := self._reasons.get(found):
            run, ready = replace(run, state="pending", start=None, node_list=None), found.eligible <= now
            needs = f"afterok:{found.id - 1}(unfulfilled)" if reason == "Dependency" else None
            priority = sum(value for _, value in self._priority(found))
            waiting = Waiting(reason, priority, found.start if ready else None, needs, [found.partition])
        return Found([JobRun(run, tasks=1, waiting=waiting)], [])

    def listed(self, labels: Sequence[str], deadline: Deadline) -> list[JobRun]:
        known = {str(job.id) for job in (*jobs.running(self._now), *self._reasons)}
        return [self.find(label, deadline).runs[0] for label in labels if label in known]

    def _examples(self) -> str:
        ended = [job for job in jobs.between(self._now - 12 * HOUR, self._now) if job.gpus and job.end < self._now]
        kinds = {"has ended": ended, "runs": jobs.running(self._now), "waits": list(self._reasons)}
        return ", or ".join(f"{some[-1].id}, which {what}" for what, some in kinds.items() if some)

    def _priority(self, job: jobs.Job) -> tuple[tuple[str, int], ...]:
        return ("age", max(self._now - job.eligible, 0) // 10), ("fair share", 1250 * job.user), ("size", 5 * job.cpus)

    def obstacles(self, job: JobRun, waiting: Waiting, deadline: Deadline) -> Obstacles:
        run = job.run
        if waiting.reason == "QOSMaxJobsPerUserLimit":
            running = sum(f"user{one.user}" == run.user for one in jobs.running(self._now))
            return Obstacles(Limit(None, run.user, None, run.qos, "MaxJobsPU", None, running, running), 1)
        line = [one for one in self._reasons if one.partition == run.partition and one.eligible <= self._now]
        for at, one in enumerate(line, 1):
            if one.id == run.id:
                return Obstacles(places=(Place(run.partition, at, len(line)),), priority=self._priority(one))
        return Obstacles()

    def running_use(self, job: JobRun, deadline: Deadline) -> None:
        return None
