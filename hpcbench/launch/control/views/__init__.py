"""Reading a run for `status` and `logs`. Nothing here writes a file or takes a lock. Start at `status.py`."""
