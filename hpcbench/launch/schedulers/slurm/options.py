"""The sbatch options of a job and of a steward: hpcbench's own, made to fit the site's."""

import math
import os
import re
from collections.abc import Iterable, Mapping

from hpcbench.core.settings import Operations
from hpcbench.launch.plan.shape import gpus_per_node
from hpcbench.store.jobs import JobSpec

Options = dict[str, str | None]  # by long name; None for an option that takes no value

STEWARD_MINUTES = 15
STEWARD_MEMORY = "4G"  # it extracts the run's tables at the end
DEFAULT_LANE = 8  # cores asked for on a shared node, unless `threads` says otherwise
SPARE_CPUS = 4  # for builds, agents and the server

# Each family gives several ways to ask for one thing. sbatch refuses most pairs, so the site's way replaces ours.
MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
GPUS = ("gpus-per-node", "gpus", "gpus-per-task", "gpus-per-socket")
CPUS = ("cpus-per-task", "cpus-per-gpu")
THREADS = ("threads-per-core", "hint", "ntasks-per-core")
PER_GPU = ("mem-per-gpu", "cpus-per-gpu")
FAMILIES = (MEMORY, GPUS, CPUS, THREADS, ("requeue", "no-requeue"))
# What is true of a wave's size, and not of a steward's.
SIZES = (
    *(*MEMORY, *GPUS, *CPUS, "gres", "tres-per-task", "gpu-bind", "gpu-freq", "gres-flags", "exclusive", "mincpus"),
    *("tmp", "nodelist", "nodefile", "switches", "segment", "core-spec", "thread-spec", "time-min", "begin"),
)
# What chooses nodes within the jobs' partition, and so does not hold in `steward_partition`.
PLACES = ("partition", "reservation", "constraint", "prefer")
# The shell's variables beat a script's lines. These become lines themselves, below the settings.
SHELL_OPTIONS = {
    "SBATCH_MEM_PER_NODE": "mem",
    **{
        f"SBATCH_{name.upper().replace('-', '_')}": name
        for name in (
            *("mem-per-cpu", "mem-per-gpu", "gres", "gpus", "gpus-per-node", "gpus-per-task", "cpus-per-gpu"),
            *("tres-per-task", "gpu-bind", "gpu-freq", "gres-flags", "threads-per-core", "hint"),
            *("account", "partition", "qos", "reservation", "constraint"),
        )
    },
}
# These would undo a job's name, shape, logs or cluster.
OVERRULED_VARIABLES = tuple(
    f"SBATCH_{name}"
    for name in ("JOB_NAME", "TIMELIMIT", "OUTPUT", "ERROR", "OPEN_MODE", "EXPORT", "ARRAY_INX", "WAIT", "CLUSTERS")
)


def job_options(spec: JobSpec, dependency: str | None) -> Options:
    """One task a node. Its rank picks its roles, which heterogeneous jobs proved too unreliable for."""
    operations = spec.setup.operations
    own: Options = {
        "job-name": spec.job,
        "nodes": str(spec.nodes),
        "ntasks-per-node": "1",
        "time": str(_minutes(operations)),
        "requeue": None,
    }
    if cpus := cpus_per_task(spec):
        own["cpus-per-task"] = str(cpus)
    if operations.exclusive:
        own |= {"exclusive": None, "mem": "0"}
    else:
        own["threads-per-core"] = "1"  # a lane is whole cores, and Slurm would count hardware threads
    if dependency:
        own |= {"dependency": dependency, "kill-on-invalid-dep": "yes"}
    options = _overlay(own, site_options(operations))
    if spec.avoid_nodes:
        options["exclude"] = ",".join(filter(None, (options.get("exclude"), *spec.avoid_nodes)))
    gpus = gpus_per_node(spec.seats)
    if operations.gpus_per_node and not options.keys().isdisjoint(PER_GPU):
        gpus = max(gpus, 1)  # with none, it would be asking for no memory or no CPUs
    return _with_gpus(options, gpus, spec.nodes)


def cpus_per_task(spec: JobSpec) -> int | None:
    operations = spec.setup.operations
    if operations.exclusive:
        return operations.cpus_per_node
    wanted = (spec.setup.conditions.threads or DEFAULT_LANE) + SPARE_CPUS
    return min(operations.cpus_per_node or wanted, wanted)


def steward_options(name: str, operations: Operations) -> list[Options]:
    """Return the requests to try in turn, the smallest first. Some sites take no job without a GPU, or a whole node."""
    site, chosen = site_options(operations), _parse(operations.steward_options)
    own: Options = {
        "job-name": name,
        "nodes": "1",
        "ntasks-per-node": "1",
        "cpus-per-task": "1",
        "mem": STEWARD_MEMORY,
        "time": str(min(STEWARD_MINUTES, _minutes(operations))),
        "requeue": None,
    }
    small = _overlay(own, _without(site, set(SIZES) - {"mem-per-cpu"}))
    if operations.steward_partition:
        elsewhere = _without(small, PLACES) | {"partition": operations.steward_partition}
        requests = [elsewhere, _without(elsewhere, ["qos"]), elsewhere | {"exclusive": None}]
    else:
        requests = [small]
        if operations.gpus_per_node or _gpu_option(site):
            requests.append(_overlay(small, _one_gpu(site)))
        whole = own | {"exclusive": None, "mem": "0", "cpus-per-task": str(operations.cpus_per_node or 1)}
        whole = _overlay(whole, _without(site, ("nodelist", "nodefile", "time-min", "begin")))
        requests.append(_with_gpus(whole, operations.gpus_per_node, 1))
    requests = [_overlay(request, chosen) for request in requests]
    return [request for index, request in enumerate(requests) if request not in requests[:index]]


def site_options(operations: Operations) -> Options:
    """Return the shell's SBATCH_ variables, below the named settings, below `sbatch_options`."""
    shell: Options = {name: os.environ[each] for each, name in SHELL_OPTIONS.items() if os.environ.get(each)}
    named = {key: getattr(operations, key) for key in ("account", "partition", "qos", "reservation", "constraint")}
    named |= {"exclude": operations.exclude_nodes, "nice": operations.nice}
    settings: Options = {name: str(value) for name, value in named.items() if value is not None}
    return _overlay(shell | settings, _parse(operations.sbatch_options))


def withheld_variables(options: Options) -> dict[str, str]:
    """Return the shell's variables that sbatch must not see beside these options."""
    own = {f"SBATCH_{name.upper().replace('-', '_')}" for name in options}
    names = {*SHELL_OPTIONS, *OVERRULED_VARIABLES, *own, "SBATCH_EXCLUSIVE"}
    return {name: value for name, value in os.environ.items() if name in names}


def _parse(words: Iterable[str]) -> Options:
    """sbatch takes any prefix that fits one option alone."""
    known = {*SIZES, *PLACES, *THREADS}
    options: Options = {}
    for word in words:
        name, _, value = word.removeprefix("--").partition("=")
        longer = [each for each in known if each.startswith(name)]
        options[longer[0] if len(longer) == 1 else name] = value or None
    return options


def _overlay(lower: Options, upper: Options) -> Options:
    replaced = {name for family in FAMILIES if not upper.keys().isdisjoint(family) for name in family}
    if _gpu_option(upper):
        replaced |= {*GPUS, _gpu_option(lower) or ""}
    return _without(lower, replaced) | upper


def _without(options: Options, names: Iterable[str]) -> Options:
    dropped = set(names)
    return {name: value for name, value in options.items() if name not in dropped}


def _gpu_option(options: Mapping[str, str | None]) -> str | None:
    """Return the name of the option that asks for GPUs, if one does."""
    for name in ("gres", "tres-per-task"):
        if any(map(_is_gpu, (options.get(name) or "").split(","))):
            return name
    return next((name for name in GPUS if name in options), None)


def _is_gpu(resource: str) -> bool:
    return bool(re.match(r"(gres[:/])?gpu(?![\w-])", resource))


def _with_gpus(options: Options, per_node: int, nodes: int) -> Options:
    """Ask for at least this many GPUs, in the site's spelling and of the site's type."""
    name = _gpu_option(options)
    if name is None:
        return options | {"gpus-per-node": str(per_node)} if per_node else options
    if name == "gpus-per-socket":
        return options
    needed = per_node * nodes if name == "gpus" else per_node
    resources = (options[name] or "").split(",")
    places = [index for index, each in enumerate(resources) if name in GPUS or _is_gpu(each)]
    if needed > sum(_count(resources[index]) for index in places):
        resources[places[0]] = _counted(resources[places[0]], needed)
    return options | {name: ",".join(resources)}


def _one_gpu(site: Options) -> Options:
    name = _gpu_option(site)
    if name is None:
        return {"gpus-per-node": "1"}
    resource = next(each for each in (site[name] or "").split(",") if name in GPUS or _is_gpu(each))
    per_gpu = {key: value for key, value in site.items() if key in PER_GPU}
    return {name: _counted(resource, 1), **per_gpu}


COUNT = re.compile(r"(^|[:=])(\d+)$")


def _count(resource: str) -> int:
    match = COUNT.search(resource)
    return int(match[2]) if match else 1


def _counted(resource: str, count: int) -> str:
    return COUNT.sub(rf"\g<1>{count}", resource) if COUNT.search(resource) else f"{resource}:{count}"


def _minutes(operations: Operations) -> int:
    return math.ceil((operations.time_limit or 0) / 60)
