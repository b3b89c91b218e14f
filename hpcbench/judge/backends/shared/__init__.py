"""Calling a source on arrays in the host's memory. The cpu, distributed and aie back ends build on this.

worker.py           a source in its own confined process, frozen except during its calls. Start reading here
arena.py            the memory that the judge shares with its workers
rounds.py           the edge cases, then the timed rounds, for any two sides that are called through an arena
conventions.py      calling a compiled answer as its suite does
results.py          collecting what a suite's Python function returns
torch_compile.py    running the C++ compiler for a worker's torch.compile
"""
