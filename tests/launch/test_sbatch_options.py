"""What a job and a steward ask of sbatch, beside a site's own options."""

import pytest

from hpcbench.core.paths import RunPaths
from hpcbench.core.settings import Operations
from hpcbench.launch.plan.shape import place_pass, place_wave
from hpcbench.launch.schedulers.slurm.options import job_options, steward_options
from hpcbench.launch.schedulers.slurm.sbatch import job_script
from hpcbench.store.jobs import JobSpec
from tests.launch.test_decisions import setup

SIZES = ("mem", "gpus", "gres", "cpus", "tres", "threads", "hint", "exclusive")


def spec(**operations):
    """Of three nodes, one of which needs four GPUs."""
    one = setup(tensor_parallel=4, time_limit=3600, cpus_per_node=128, **operations)
    return JobSpec(job="j", purpose="episodes", wave=1, setup=one, seats=place_wave(one, 8))


def words(options, names=SIZES):
    return {name if value is None else f"{name}={value}" for name, value in options.items() if name.startswith(names)}


@pytest.mark.parametrize(
    ("site", "dropped", "added"),
    [
        ("", "", ""),
        ("--mem-per-cpu=3G", "mem=0", "mem-per-cpu=3G"),
        ("--mem-per-g=60G", "mem=0", "mem-per-gpu=60G"),
        ("--mem=400G", "mem=0", "mem=400G"),
        ("--mem-bind=local", "", "mem-bind=local"),
        ("--gres=gpu:mi350:8", "gpus-per-node=4", "gres=gpu:mi350:8"),
        ("--gres=nvme:1,gpu:mi350:1", "gpus-per-node=4", "gres=nvme:1,gpu:mi350:4"),
        ("--gres=gpu:h100", "gpus-per-node=4", "gres=gpu:h100:4"),
        ("--gres=gpumem:20g", "", "gres=gpumem:20g"),
        ("--gpus=1", "gpus-per-node=4", "gpus=12"),
        ("--gpus-per-node=h100:1", "gpus-per-node=4", "gpus-per-node=h100:4"),
        ("--gpus-per-task=8", "gpus-per-node=4", "gpus-per-task=8"),
        ("--tres-per-task=gres/gpu=2", "gpus-per-node=4", "tres-per-task=gres/gpu=4"),
        ("--cpus-per-gpu=16", "cpus-per-task=128", "cpus-per-gpu=16"),
        ("SBATCH_MEM_PER_CPU=2G", "mem=0", "mem-per-cpu=2G"),
        ("SBATCH_MEM_PER_NODE=90G", "mem=0", "mem=90G"),
        ("SBATCH_MEM_PER_CPU=2G --mem-per-gpu=9G", "mem=0", "mem-per-gpu=9G"),
        ("SBATCH_GRES=gpu:8", "gpus-per-node=4", "gres=gpu:8"),
        ("SBATCH_GRES=gpu:8 --gpus-per-node=6", "gpus-per-node=4", "gpus-per-node=6"),
    ],
)
def test_a_sites_way_to_ask_for_something_replaces_ours(monkeypatch, site, dropped, added):
    for word in site.split():
        if not word.startswith("--"):
            monkeypatch.setenv(*word.split("="))
    options = job_options(spec(sbatch_options=[word for word in site.split() if word.startswith("--")]), None)

    ours = {"exclusive", "mem=0", "gpus-per-node=4", "cpus-per-task=128"}
    assert words(options) == ours - set(dropped.split()) | set(added.split())


@pytest.mark.parametrize(("site", "gpus"), [("--cpus-per-gpu=16", "1"), ("--mem-per-gpu=9G", "1"), ("--mem=9G", None)])
def test_a_pass_with_no_use_for_a_gpu_asks_for_one_if_its_share_goes_by_gpus(site, gpus):
    wave = spec(sbatch_options=site)
    closing = wave.model_copy(update={"seats": place_pass(wave.setup, 1)})
    assert job_options(closing, None).get("gpus-per-node") == gpus


def test_cpus_are_asked_for_as_whole_cores(tmp_path):
    """Slurm counts hardware threads. tests/cluster has nodes with two for each core."""
    job = RunPaths(tmp_path).job("j")
    whole_node = job_script(job, spec(), None).text.split("\n\n")[1]
    assert "unset SLURM_CPUS_PER_TASK" in whole_node
    assert "--cpus-per-task" not in whole_node
    assert {"threads-per-core=1", "cpus-per-task=12"} < words(job_options(spec(exclusive=False), None))
    assert "threads-per-core" not in job_options(spec(exclusive=False, sbatch_options="--hint=multithread"), None)


def test_a_steward_asks_for_little_then_for_a_gpu_then_for_a_node():
    site = "--gres=gpu:mi350:8 --mem-per-gpu=60G --nodelist=a,b --licenses=scratch"
    requests = steward_options("s", Operations(time_limit=3600, cpus_per_node=64, sbatch_options=site))

    assert [words(each) for each in requests] == [
        {"cpus-per-task=1", "mem=4G"},
        {"cpus-per-task=1", "mem-per-gpu=60G", "gres=gpu:mi350:1"},
        {"cpus-per-task=64", "mem-per-gpu=60G", "gres=gpu:mi350:8", "exclusive"},
    ]
    assert all(words(each, ("lic", "node")) == {"licenses=scratch", "nodes=1"} for each in requests)


def test_a_stewards_own_partition_keeps_the_sites_options_and_not_the_jobs_nodes():
    site = {"partition": "gpu", "qos": "q", "constraint": "mi355x", "reservation": "r", "account": "a"}
    site |= {"sbatch_options": "--wckey=w --mem-per-cpu=2G --gpus=8", "steward_partition": "cpu", "time_limit": 60}
    names = (*SIZES, "partition", "qos", "constraint", "reservation", "account", "wckey")
    first, second, _ = steward_options("s", Operations(**site))

    assert words(first, names) == {
        "partition=cpu",
        "qos=q",
        "account=a",
        "wckey=w",
        "mem-per-cpu=2G",
        "cpus-per-task=1",
    }
    assert words(second, names) == words(first, names) - {"qos=q"}
    chosen = steward_options("s", Operations(**site, steward_options="--qos=short --mem=1G"))[0]
    assert words(chosen, ("qos", "mem")) == {"qos=short", "mem=1G"}
