"""What a server needs on a node with no internet and no default route, and what it may leave there."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from hpcbench.core.caches import CACHES, SERVER_CACHES
from hpcbench.core.errors import UserError
from hpcbench.core.terms import Role
from hpcbench.launch.control.freeze import new_folder
from hpcbench.launch.plan.downloads import missing_downloads
from hpcbench.launch.plan.proposal import LaunchRequest, propose
from hpcbench.launch.prepare import downloads, vocabulary
from hpcbench.runtime.environment.cache import VOCABULARY_VARIABLE
from hpcbench.runtime.environment.containers import remove_containers
from hpcbench.runtime.environment.wrapping import wrap
from hpcbench.runtime.serving.engine import stages
from hpcbench.runtime.serving.engine.running import start_server
from hpcbench.runtime.state import RoleContext
from hpcbench.store.jobs import Placement

# As Pyxis does: a step without a name unpacks, a name that is being made cannot be made again, and one that is not
# there needs an image.
SRUN = """#!/bin/bash
while [[ $1 == --* ]]; do
    case $1 in --container-name=*) name=${1#*=} ;; --container-image=*) image=yes ;; esac
    shift
done
name=${name:-step$$}
root=$XDG_DATA_HOME/enroot/pyxis_${name%:no_exec}
if [ ! -e "$root/complete" ]; then
    [ "$image" ] && mkdir -p "${root%/*}" && mkdir "$root" || exit 1
    echo >>"$0.unpacked"; sleep 0.2; touch "$root/complete"
fi
exec "$@"
"""
ENROOT = '#!/bin/sh\n[ "$1 $2" = "remove --force" ] && rm -r "$XDG_DATA_HOME/enroot/$3"\n'
ENGINE = '#!/bin/sh\nenv -0 >"$0.env"\n'


def program(lab, name, text):
    lab.write(f"bin/{name}", text)
    (lab.root / "bin" / name).chmod(0o755)
    return lab.root / "bin" / name


@pytest.fixture
def setup_with(lab, monkeypatch):
    monkeypatch.setenv("PATH", f"{lab.root / 'bin'}:{os.environ['PATH']}")
    lab.write("weights/config.json", json.dumps({"model_type": "qwen3"}))
    lab.write("layers/model-m.env", f"ENGINE=vllm\nMODEL_ID={lab.root}/weights\nINFERENCE_IMAGE=none\n")

    def make(**keys):
        lab.experiment(models="m", **keys)
        return propose(lab.workspace, LaunchRequest("x", "local")).plan.setups[0]

    return make


def context_of(job, scratch, rank=0, host="127.0.0.1"):
    (own := scratch / f"inference-{rank}").mkdir(parents=True)
    place = {"node": "n", "bind": "127.0.0.1", "host": host, "cpus": tuple(os.sched_getaffinity(0)), "scratch": own}
    placement = Placement(role=Role.INFERENCE, rank=rank, node=0)
    return RoleContext(
        folder=job, start=0, placement=placement, job_id="1", deadline=None, exclusive=False, gpu_variables={}, **place
    )


def engines_variables(lab, setup, scratch):
    engine = program(lab, "vllm", ENGINE)
    with start_server(context_of(new_folder(lab.workspace.runs, "x").job("j").root, scratch), setup) as server:
        assert server.process.wait(60) == 0
    return dict(each.split("=", 1) for each in Path(f"{engine}.env").read_text().split("\0") if each)


def test_an_engine_has_its_home_and_caches_in_scratch_and_keeps_aiters_modules(lab, setup_with, tmp_path, monkeypatch):
    lab.write("site/aiter/__init__.py", "raise SystemExit('importing AITER opens the GPUs')")
    lab.write("site/aiter/jit/module_norm.so", "prebuilt")
    monkeypatch.delenv("PYTHONUSERBASE", raising=False)
    for name in (*CACHES, *SERVER_CACHES):
        monkeypatch.setenv(name, str(tmp_path / "home"))

    seen = engines_variables(lab, setup_with(inference={"env": {"PYTHONPATH": f"{lab.root}/site"}}), tmp_path / "node")

    assert [name for name, value in seen.items() if str(tmp_path / "home") in value] == ["PYTHONUSERBASE"]
    assert Path(seen["HOME"]).is_dir() and Path(seen["HOME"]).is_relative_to(tmp_path / "node")
    assert Path(seen["AITER_JIT_DIR"], "module_norm.so").read_text() == "prebuilt"
    assert seen["VLLM_HOST_IP"] == "127.0.0.1" and VOCABULARY_VARIABLE not in seen


def test_gpt_oss_is_refused_until_prepare_has_fetched_its_vocabulary(lab, setup_with, tmp_path, monkeypatch):
    lab.write("weights/config.json", json.dumps({"model_type": "gpt_oss"}))
    setup, served = setup_with(), tmp_path / "o200k_base.tiktoken"
    assert "vocabulary" in next(missing_downloads(setup))
    assert not [*missing_downloads(setup_with(inference={"env": {VOCABULARY_VARIABLE: "/theirs"}}))]

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(vocabulary, "URL", f"http://127.0.0.1:{server.server_port}/{served.name}")
        monkeypatch.setattr(vocabulary, "SHA256", hashlib.sha256(b"IQ== 0\n").hexdigest())
        with pytest.raises(UserError, match=r"404.*copy that file to"):
            [*downloads.fetch(setup, {})]
        served.write_text("<html>Log in</html>")
        with pytest.raises(UserError, match="something other than the vocabulary"):
            [*downloads.fetch(setup, {})]
        served.write_text("IQ== 0\n")
        fetched = [*downloads.fetch(setup, {})][-1]
        server.shutdown()

    assert not [*missing_downloads(setup)]
    seen = engines_variables(lab, setup, tmp_path / "node")
    assert Path(seen[VOCABULARY_VARIABLE], served.name) == fetched and fetched.read_text() == "IQ== 0\n"


def test_pyxis_unpacks_an_image_once_for_all_steps_of_a_node_and_it_is_removed(lab, setup_with, tmp_path):
    srun, _ = program(lab, "srun", SRUN), program(lab, "enroot", ENROOT)
    setup = setup_with(container_runtime="pyxis", inference={"image": "/image.sqsh"})
    contexts = [context_of(tmp_path / "run/j", tmp_path / "a node's", rank) for rank in range(2)]
    commands = [
        wrap(["echo", "ran"], setup.conditions.inference, setup.operations, context, {}) for context in contexts * 3
    ]

    with ThreadPoolExecutor(len(commands)) as pool:
        assert [*pool.map(partial(subprocess.check_output, timeout=60), commands)] == [b"ran\n"] * 6

    assert Path(f"{srun}.unpacked").read_text() == "\n"
    assert len([*tmp_path.glob("a node's/data/enroot/*")]) == 1
    remove_containers(tmp_path / "a node's")
    assert not [*tmp_path.glob("a node's/data/enroot/*")]


@pytest.mark.parametrize("own_name_gives", ["10.0.0.1", "127.0.1.1"])
def test_each_stage_gets_the_address_that_the_others_reach(tmp_path, monkeypatch, own_name_gives):
    """The routes are made up."""
    node = threading.local()
    routes = [(own_name_gives, "127.0.0.1"), ("10.0.0.1", "10.0.0.2")]
    monkeypatch.setattr(stages, "_route_to", lambda host: routes[node.rank])

    def meet(rank):
        node.rank = rank
        return stages.join_stages(context_of(tmp_path / "run/j", tmp_path, rank, host=f"n{rank}"), 2, 5000 + rank)

    with ThreadPoolExecutor(2) as pool:
        met = [*pool.map(meet, range(2))]
    assert [(first.host, first.port, own) for first, own in met] == [("n0", 5000, "10.0.0.1"), ("n0", 5000, "10.0.0.2")]


@pytest.mark.parametrize(("runtime", "name"), [("apptainer", "apptainer"), ("pyxis", "enroot")])
def test_fetching_an_image_keeps_its_layers_out_of_the_home(lab, setup_with, runtime, name):
    program(
        lab,
        name,
        f"#!{sys.executable}\nimport os, sys\nopen(sys.argv[-2], 'w').write("
        "os.environ['APPTAINER_CACHEDIR' if 'build' in sys.argv else 'XDG_CACHE_HOME'])",
    )
    setup = setup_with(container_runtime=runtime, inference={"image": "vllm/vllm-openai-rocm:v0.27.1"})

    layers = Path([*downloads.fetch(setup, {})][-1].read_text())

    assert layers.is_relative_to(setup.operations.cache) and not layers.exists()
