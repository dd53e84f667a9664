"""Reads this host's AMD GPUs through a child that stays for the next sample."""

import json
import threading
from collections.abc import Collection, Sequence

from exporter.core.deadline import Deadline
from exporter.core.process import Child, Children, python_module
from exporter.core.worker import read_reply, send_request
from exporter.sources.devices.amd import sysfs
from exporter.sources.devices.amd.files import Files
from exporter.sources.devices.detect import sys_dir
from exporter.sources.devices.records import NodeReading, as_node_failure


class AmdReader:
    resident = True

    def __init__(self, children: Children) -> None:
        self._children = children
        self._child: Child | None = None
        self._reading = threading.Lock()
        self._sample: sysfs.Sample | None = None

    def read(self, deadline: Deadline, only: Collection[str] | None = None) -> NodeReading:
        with self._reading, as_node_failure():
            sample, self._sample = self._sample, None
            if only is None:
                return sysfs.read_node(self._files(sysfs.ALL_FILES, deadline))
            if not sample or sample.fields != only:
                sample = sysfs.Sample(self._files(sysfs.ALL_FILES, deadline), only)
            reading, self._sample = sample.read(self._files(sample.patterns, deadline)), sample
            return reading

    def _files(self, patterns: Sequence[str], deadline: Deadline) -> Files:
        if not self._child:
            command = [*python_module("exporter.sources.devices.amd.child"), str(sys_dir())]
            self._child = self._children.start("reading amdgpu's files", command, stdin=True)
        child = self._child
        try:
            send_request(child, patterns, deadline)
            return Files(*json.loads(read_reply(child, deadline)))
        except BaseException:
            self._child = None
            child.close()
            raise

    def close(self) -> None:
        if child := self._child:
            child.end()  # which ends a read too
        with self._reading:
            if child := self._child:
                self._child = None
                child.close()
