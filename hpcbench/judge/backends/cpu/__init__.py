"""The back end for one process on a lane's cores. Its workers and its timed loop are in backends.shared.

backend.py        one grade. Start reading here
baselines.py      a kernel's edge cases and baseline, prepared once
cases.py          the unusual cases of a suite's kernel, prepared once
suite_rounds.py   the further checks of a suite's kernel, and the flaw behind a failure
profile.py        what /profile adds to a preview
"""
