"""A program that uses `record`, and prints what of its global state differs afterwards."""

import json
import locale
import logging
import os
import random
import signal
import sys
import threading
import time
import warnings

import exporter


def state():
    loggers = [logging.root, *(one for one in logging.root.manager.loggerDict.values() if hasattr(one, "level"))]
    umask = os.umask(0)
    os.umask(umask)
    return {
        "levels": {logger.name: logger.level for logger in loggers if logger.level and "exporter" not in logger.name},
        "handlers": [
            handler for logger in loggers for handler in logger.handlers if type(handler) is not logging.NullHandler
        ],
        "silenced": [logger.name for logger in loggers if logger.disabled or logger.filters or not logger.propagate],
        "logged": list(logged),
        "warnings": list(warnings.filters),
        "signals": [signal.getsignal(number) for number in signal.Signals],
        "blocked": signal.pthread_sigmask(signal.SIG_BLOCK, []),
        "hooks": [sys.excepthook, threading.excepthook, warnings.showwarning, sys.stdout, sys.stderr],
        "process": [dict(os.environ), os.getcwd(), umask, list(sys.path), locale.setlocale(locale.LC_ALL)],
        "descriptors": sorted(os.listdir("/proc/self/fd")),
        "random": hash(random.getstate()),
    }


class Keep(logging.Handler):
    def emit(self, record):
        logged.append(record.name)


logged = []
logging.basicConfig(level=logging.INFO, handlers=[Keep()])
if sys.argv[1:]:
    logging.getLogger("apscheduler").setLevel(sys.argv[1])
before = state()
with exporter.record(interval=0.05, backend="gpu,cpu", root="runs") as recording:
    time.sleep(0.3)
    during = state() | {"descriptors": before["descriptors"]}
after = state()
assert recording.summary.gpus
print(json.dumps({key: repr(now[key])[:300] for now in (during, after) for key in before if now[key] != before[key]}))
