"""`python -m benchmarks [NAME ...]` prints a Markdown table. Each name is a module here."""

import argparse
import importlib
import pkgutil

import benchmarks
from benchmarks.timing import race

names = [
    m.name
    for m in pkgutil.iter_modules(benchmarks.__path__)
    if m.name not in ("__main__", "timing")
]
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
parser.add_argument("--repeats", type=int, default=7)
arguments = parser.parse_args()

print("| Workload | Contestant | Warm, s | Million steps/s | Time / ours | First call, s |")
print("|---" * 6 + "|")
for name in arguments.names or names:
    for workload in importlib.import_module(f"benchmarks.{name}").workloads():
        for row in race(workload, arguments.repeats):
            print(f"| {' | '.join(row)} |", flush=True)
