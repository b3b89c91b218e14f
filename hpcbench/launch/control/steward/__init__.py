"""Moving a run on: settling what has ended, and queueing what is owed. `advance.py` does that once.

On this machine `submit` calls it in a loop. On Slurm the *steward* does (`turn.py`). That is a one-CPU job which waits
in the queue until any job of the run ends, so that no process stays on the login node. `successor.py` keeps one
queued, and a wave that ends with no steward does its work (`handover.py`).
"""
