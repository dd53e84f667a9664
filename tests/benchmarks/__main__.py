"""Runs the benchmarks named, or all: each is a module here with a `main` that prints its figures."""

import subprocess
import sys
from pathlib import Path

known = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
names = sys.argv[1:] or known
if unknown := set(names) - set(known):
    sys.exit(f"no benchmark {', '.join(sorted(unknown))}: there are {', '.join(known)}")
for name in names:
    print(f"\n== {name}", flush=True)
    # In a process of its own, since a child's peak memory starts at that of its parent.
    subprocess.run([sys.executable, "-c", f"from tests.benchmarks.bench_{name} import main; main()"], check=True)
