"""Measure the time, energy and GPU memory of a block of code. On a GPU node: python examples/energy_of_a_block.py"""

import time

import exporter

with exporter.record(interval=0.5, backend="gpu,cpu") as recording:
    time.sleep(2)  # your work

summary = recording.summary
print(f"{summary.duration_s:.1f} s")
if summary.energy_wh is not None:
    print(f"{summary.energy_wh:.4f} Wh")
for index, gpu in summary.gpus.items():
    if memory := gpu.statistics.get("memory_used_mb"):
        print(f"GPU {index}: at most {memory.peak:.0f} MiB")
