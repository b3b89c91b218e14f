"""What comes before a run, or beside it.

`scaffold.py` is `init`, `downloads.py` is `prepare`, and `doctor.py` is `doctor`. `lone_jobs.py` queues the jobs of
`serve` and `doctor`, which belong to no run.
"""
