"""The entry point of every rank. Its one argument is a RoleContext, as JSON."""

import contextlib
import logging
import sys
from collections.abc import Callable

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, read_record
from hpcbench.core.space import out_of_space
from hpcbench.core.terms import Role
from hpcbench.runtime.errors import USER_ERROR_EXIT, RoleError
from hpcbench.runtime.frozen import require_frozen
from hpcbench.runtime.state import RankEnd, RankFile, RoleContext
from hpcbench.store.jobs import JobSpec, Purpose


def main(context: RoleContext) -> int:
    """Run the rank's role, and return the exit code that tells the supervisor whether to restart it."""
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.WARNING)
    logging.getLogger("hpcbench").setLevel(logging.INFO)
    spec = read_record(context.job.spec, JobSpec)
    try:
        if spec is None:
            raise UserError(
                f"{context.job.spec} cannot be seen from the {context.placement.role} role. Add it to `binds`."
            )
        require_frozen(context.job.run)
        run = _load_role(context.placement.role, spec.purpose)
        run(context, spec)
    except (UserError, RoleError) as error:
        print(error, file=sys.stderr)
        publish(context.file(RankFile.FAILURE), RankEnd(failure=str(error)))
        return USER_ERROR_EXIT if isinstance(error, UserError) else 1
    except OSError as error:
        if not out_of_space(error):
            raise
        with contextlib.suppress(OSError):  # the supervisor finds out which disk it is
            print(error, file=sys.stderr)
        return 1
    return 0


def _load_role(role: Role, purpose: Purpose) -> Callable[[RoleContext, JobSpec], None]:
    """Import only this role, since each is slow to import and may run in an environment of its own."""
    if purpose is Purpose.DOCTOR:
        from hpcbench.runtime.roles.doctor import run
    elif role is Role.AGENT:
        from hpcbench.runtime.roles.agent import run
    elif role is Role.JUDGE:
        from hpcbench.runtime.roles.judge import run
    else:
        from hpcbench.runtime.roles.inference import run
    return run


if __name__ == "__main__":
    sys.exit(main(RoleContext.model_validate_json(sys.argv[1])))
