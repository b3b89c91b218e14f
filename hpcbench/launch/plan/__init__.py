"""From settings to a plan, and from a plan to the shape of its jobs. Nothing here writes a file or queues a job.

Start reading at `proposal.py`, which builds the plan that a command asks for. `reconcile.py` fits it to a run that
exists, `preflight.py` and `trials.py` check it, and `shape.py` and `passes.py` size the jobs.
"""
