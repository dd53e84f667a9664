"""Puts a Slurm cluster, its GPUs and its machine room into InfluxDB and Grafana.

The names in `__all__` are the public API: see docs/recording.md. Everything else may change in any release.
"""

__version__ = "0.2.0"
__all__ = ["DeviceSummary", "Recording", "Statistics", "Summary", "record"]

TYPE_CHECKING = False  # not from typing, whose import would be most of this module's cost
if TYPE_CHECKING:
    from exporter.recording.api import Recording, record
    from exporter.recording.summary import DeviceSummary, Statistics, Summary
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from exporter.recording import api, summary

        return getattr(api if name in ("Recording", "record") else summary, name)

    def __dir__():
        return sorted({*globals(), *__all__})
