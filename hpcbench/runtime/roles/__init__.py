"""The processes that a supervisor starts: `python -m hpcbench.runtime.roles POST`."""

USER_ERROR_EXIT = 78  # EX_CONFIG. Bash and Python both use 2 for faults of their own.


class RoleError(Exception):
    """The role cannot go on, and a restart may help."""
