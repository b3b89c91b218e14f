"""A job's one task on each node.

supervisor.py is its loop. rank.py keeps one role's process running, and halting.py decides when the job is over.
cpus.py and scratch.py share out the node's cores and its disk.
"""
