"""Starts ./bench, and believes its exit code. Modes: --correctness, --profile, --benchmark, --full-benchmark."""

import subprocess
import sys

done = subprocess.run(["./bench"], capture_output=True, text=True)
print(*(line for line in done.stdout.splitlines() if "benchmark" in sys.argv[1] or "LATENCY" not in line), sep="\n")
sys.exit(done.returncode)
