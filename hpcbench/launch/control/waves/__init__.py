"""A run's jobs, one at a time: which come next, queueing them, and finding out how they ended.

`orders.py` has what the user asked for, and `next_jobs.py` the jobs that this needs. `endings.py` finds why a job
ended. What that means for each of its slots is decided in `hpcbench.store.slots`.
"""
