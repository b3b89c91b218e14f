"""How a role's process tells its supervisor whether a restart is worth trying."""

# A role exits with this code (EX_CONFIG) after a UserError, and is not restarted. Bash and Python both use 2 for
# faults of their own.
USER_ERROR_EXIT = 78


class RoleError(Exception):
    """The role cannot go on, and a restart may help."""
