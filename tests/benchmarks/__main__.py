"""Runs the benchmarks named, or all: each is a module here with a `main` that prints its figures."""

import importlib
import sys
from pathlib import Path

known = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
names = sys.argv[1:] or known
if unknown := set(names) - set(known):
    sys.exit(f"no benchmark {', '.join(sorted(unknown))}: there are {', '.join(known)}")
for name in names:
    print(f"\n== {name}", flush=True)
    importlib.import_module(f"tests.benchmarks.bench_{name}").main()
