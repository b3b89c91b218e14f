import contextlib
import importlib
import logging
import sys

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, read_record
from hpcbench.core.space import out_of_space
from hpcbench.runtime.errors import USER_ERROR_EXIT, RoleError
from hpcbench.runtime.frozen import require_frozen
from hpcbench.runtime.state import RankEnd, RoleContext
from hpcbench.store.jobs import JobSpec, Purpose


def main(context: RoleContext) -> int:
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.WARNING)
    logging.getLogger("hpcbench").setLevel(logging.INFO)
    spec = read_record(context.job.spec, JobSpec)
    try:
        if spec is None:
            raise UserError(
                f"{context.job.spec} cannot be seen from the {context.placement.role} role. Add it to `binds`."
            )
        require_frozen(context.job.run)
        module = "checkup" if spec.purpose is Purpose.DOCTOR else context.placement.role
        importlib.import_module(f"hpcbench.runtime.roles.{module}").run(context, spec)
    except (UserError, RoleError) as error:
        print(error, file=sys.stderr)
        publish(context.file("failure"), RankEnd(failure=str(error)))
        return USER_ERROR_EXIT if isinstance(error, UserError) else 1
    except OSError as error:
        if not out_of_space(error):
            raise
        with contextlib.suppress(OSError):  # the supervisor finds out which disk it is
            print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(RoleContext.model_validate_json(sys.argv[1])))
