"""The sbatch options of a job and of a steward: hpcbench's own, made to fit the site's."""

import math
import os
import re
from collections.abc import Iterable

from hpcbench.core.settings import Operations
from hpcbench.launch.plan.shape import gpus_per_node
from hpcbench.store.jobs import JobSpec

SbatchOptions = dict[str, str | None]  # by long name; None for an option that takes no value

STEWARD_MINUTES = 15
STEWARD_MEMORY = "4G"  # it extracts the run's tables at the end
DEFAULT_LANE = 8  # cores asked for on a shared node, unless `threads` says otherwise
SPARE_CPUS = 4  # for builds, agents and the server

# Each family gives several ways to ask for one thing. sbatch refuses most pairs, so the site's way replaces ours.
MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
GPUS = ("gpus-per-node", "gpus", "gpus-per-task", "gpus-per-socket")
CPUS = ("cpus-per-task", "cpus-per-gpu")
THREADS = ("threads-per-core", "hint", "ntasks-per-core")
FAMILIES = (MEMORY, GPUS, CPUS, THREADS, ("requeue", "no-requeue"))
PER_GPU = ("mem-per-gpu", "cpus-per-gpu")
# What is true of a wave's size, and not of a steward's.
SIZES = (
    *(*MEMORY, *GPUS, *CPUS, "gres", "tres-per-task", "gpu-bind", "gpu-freq", "gres-flags", "exclusive", "mincpus"),
    *("tmp", "nodelist", "nodefile", "switches", "segment", "core-spec", "thread-spec", "time-min", "begin"),
)
# What chooses nodes within the jobs' partition, and so does not hold in `steward_partition`.
PLACES = ("partition", "reservation", "constraint", "prefer")
# The shell's variables beat a script's lines. Those for these options become lines themselves, below the settings.
OPTIONS_FROM_SHELL = (
    *("mem", "mem-per-cpu", "mem-per-gpu", "gres", "gpus", "gpus-per-node", "gpus-per-task", "cpus-per-gpu"),
    *("tres-per-task", "gpu-bind", "gpu-freq", "gres-flags", "threads-per-core", "hint"),
    *("account", "partition", "qos", "reservation", "constraint"),
)
# These would undo a job's name, shape, logs or cluster.
OVERRULED_VARIABLES = (
    *("SBATCH_JOB_NAME", "SBATCH_TIMELIMIT", "SBATCH_OUTPUT", "SBATCH_ERROR", "SBATCH_OPEN_MODE", "SBATCH_EXPORT"),
    *("SBATCH_ARRAY_INX", "SBATCH_WAIT", "SBATCH_CLUSTERS", "SBATCH_EXCLUSIVE"),
)
GPU_COUNT = re.compile(r"(^|[:=])(\d+)$")  # as in 4, gpu:4, gpu:h100:4 and gres/gpu=4


def job_options(spec: JobSpec, dependency: str | None) -> SbatchOptions:
    """Return the options of a job that has one task on each node.

    The task's rank picks its roles. Heterogeneous jobs proved too unreliable for that.
    """
    operations = spec.setup.operations
    own: SbatchOptions = {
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
    if operations.gpus_per_node and any(name in options for name in PER_GPU):
        gpus = max(gpus, 1)  # with none, it would be asking for no memory or no CPUs
    return _with_gpus(options, gpus, spec.nodes)


def cpus_per_task(spec: JobSpec) -> int | None:
    """Return the CPUs to ask for on each node: all of an exclusive node, and else one lane's and a few more."""
    operations = spec.setup.operations
    if operations.exclusive:
        return operations.cpus_per_node
    wanted = (spec.setup.conditions.threads or DEFAULT_LANE) + SPARE_CPUS
    return min(operations.cpus_per_node or wanted, wanted)


def steward_options(name: str, operations: Operations) -> list[SbatchOptions]:
    """Return the requests to try in turn, the smallest first. Some sites take no job without a GPU, or a whole node."""
    site = site_options(operations)
    own: SbatchOptions = {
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
        whole_node = own | {"exclusive": None, "mem": "0", "cpus-per-task": str(operations.cpus_per_node or 1)}
        whole_node = _overlay(whole_node, _without(site, ("nodelist", "nodefile", "time-min", "begin")))
        requests.append(_with_gpus(whole_node, operations.gpus_per_node, 1))
    chosen = _parse(operations.steward_options)
    distinct: list[SbatchOptions] = []
    for request in requests:
        options = _overlay(request, chosen)
        if options not in distinct:
            distinct.append(options)
    return distinct


def site_options(operations: Operations) -> SbatchOptions:
    """Return the shell's SBATCH_ variables, below the named settings, below `sbatch_options`."""
    options: SbatchOptions = {}
    for name in OPTIONS_FROM_SHELL:
        if from_shell := os.environ.get(_variable_of(name)):
            options[name] = from_shell
    settings = {
        "account": operations.account,
        "partition": operations.partition,
        "qos": operations.qos,
        "reservation": operations.reservation,
        "constraint": operations.constraint,
        "exclude": operations.exclude_nodes,
        "nice": operations.nice,
    }
    options |= {name: str(value) for name, value in settings.items() if value is not None}
    return _overlay(options, _parse(operations.sbatch_options))


def withheld_variables(options: SbatchOptions) -> dict[str, str]:
    """Return the shell's variables that sbatch must not see beside these options."""
    names = {*map(_variable_of, (*options, *OPTIONS_FROM_SHELL)), *OVERRULED_VARIABLES}
    return {name: value for name, value in os.environ.items() if name in names}


def _variable_of(option: str) -> str:
    """Return the variable that sbatch reads the option from."""
    if option == "mem":
        return "SBATCH_MEM_PER_NODE"
    return f"SBATCH_{option.upper().replace('-', '_')}"


def _parse(words: Iterable[str]) -> SbatchOptions:
    """Read words such as `--gres=gpu:4`. As sbatch does, take any prefix that fits one option alone."""
    known = {*SIZES, *PLACES, *THREADS}
    options: SbatchOptions = {}
    for word in words:
        name, _, value = word.removeprefix("--").partition("=")
        completions = [each for each in known if each.startswith(name)]
        if len(completions) == 1:
            name = completions[0]
        options[name] = value or None
    return options


def _overlay(lower: SbatchOptions, upper: SbatchOptions) -> SbatchOptions:
    """Merge the options. Each of `upper` also replaces the other ways in which `lower` asks for the same thing."""
    replaced: set[str] = set()
    for family in FAMILIES:
        if any(name in upper for name in family):
            replaced.update(family)
    if _gpu_option(upper):
        replaced.update(GPUS)
        if lower_way := _gpu_option(lower):
            replaced.add(lower_way)
    return _without(lower, replaced) | upper


def _without(options: SbatchOptions, names: Iterable[str]) -> SbatchOptions:
    dropped = set(names)
    return {name: value for name, value in options.items() if name not in dropped}


def _gpu_option(options: SbatchOptions) -> str | None:
    """Return the name of the option that asks for GPUs, if one does."""
    for name in ("gres", "tres-per-task"):
        if any(map(_is_gpu, _resources(options, name))):
            return name
    return next((name for name in GPUS if name in options), None)


def _resources(options: SbatchOptions, name: str) -> list[str]:
    """Return the parts of a value such as `gpu:4,nvme:1`."""
    return (options.get(name) or "").split(",")


def _is_gpu(resource: str) -> bool:
    return bool(re.match(r"(gres[:/])?gpu(?![\w-])", resource))


def _with_gpus(options: SbatchOptions, per_node: int, nodes: int) -> SbatchOptions:
    """Ask for at least this many GPUs, in the site's spelling and of the site's type."""
    name = _gpu_option(options)
    if name is None:
        return options | {"gpus-per-node": str(per_node)} if per_node else options
    if name == "gpus-per-socket":
        return options
    needed = per_node * nodes if name == "gpus" else per_node
    resources = _resources(options, name)
    of_gpus = [resource for resource in resources if name in GPUS or _is_gpu(resource)]
    if needed > sum(map(_count_of, of_gpus)):
        resources[resources.index(of_gpus[0])] = _with_count(of_gpus[0], needed)
    return options | {name: ",".join(resources)}


def _one_gpu(site: SbatchOptions) -> SbatchOptions:
    """Ask for one GPU in the site's way, with what the site asks for beside each GPU."""
    name = _gpu_option(site)
    if name is None:
        return {"gpus-per-node": "1"}
    resource = next(each for each in _resources(site, name) if name in GPUS or _is_gpu(each))
    per_gpu = {key: value for key, value in site.items() if key in PER_GPU}
    return {name: _with_count(resource, 1), **per_gpu}


def _count_of(resource: str) -> int:
    match = GPU_COUNT.search(resource)
    return int(match[2]) if match else 1


def _with_count(resource: str, count: int) -> str:
    if GPU_COUNT.search(resource):
        return GPU_COUNT.sub(rf"\g<1>{count}", resource)
    return f"{resource}:{count}"


def _minutes(operations: Operations) -> int:
    return math.ceil((operations.time_limit or 0) / 60)
