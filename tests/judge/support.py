"""Test kernels, and a real judge in its own process."""

import multiprocessing
import os
import shutil
import sqlite3
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import httpx
import pytest
import yaml

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading, Source
from hpcbench.core.setup import Identity
from hpcbench.core.terms import Language
from hpcbench.judge.build.compilers import find_compiler
from hpcbench.judge.build.gpu.compilers import gpu_compiler
from hpcbench.judge.config import JudgeConfig, ServiceConfig
from hpcbench.kernels.loading import load_kernel
from hpcbench.store.snapshot import snapshot

HERE = Path(__file__).parent
TOKEN = "the-job-token"
SECRET = b"the-run-secret"
IDENTITY = Identity(
    setup="s-gcc-c",
    model=None,
    language="c",
    packet="none",
    harness=None,
    optimizer="gcc",
    device="cpu",
    variant="default",
)


@cache
def kernel(name):
    return load_kernel(HERE / "kernels" / name)


def changed_kernel(folder, name, **replacements):
    """A copy of a test kernel. Each keyword names a file, as `manifest_yaml`, and gives (old, new) or None."""
    copy = shutil.copytree(HERE / "kernels" / name, folder / name)
    for key, change in replacements.items():
        file = copy / key.replace("_", ".")
        if change is None:
            file.unlink()
        else:
            assert change[0] in file.read_text()
            file.write_text(file.read_text().replace(*change))
    return load_kernel(copy)


def kernel_of(folder, name, args, body="pass", **sizes):
    """A new kernel. `body` is one line of its reference."""
    (folder := folder / name).mkdir()
    manifest = {"level": 1, "summary": name, "sizes": {"M": sizes}, "args": args}
    (folder / "manifest.yaml").write_text(yaml.safe_dump(manifest, sort_keys=False))
    (folder / "reference.py").write_text(f"import numpy as np\n\ndef {name}({', '.join(args)}):\n    {body}\n")
    return load_kernel(folder)


def need_language(language, gpu=None):
    try:
        gpu_compiler(Language(language), gpu) if gpu else find_compiler(Language(language))
    except UserError as error:
        pytest.skip(str(error))


def reference(name="axpy", suffix=""):
    return Source(language=Language.C, source=kernel(name).reference_c.read_text() + suffix)


def wrong():
    return Source(language=Language.C, source=reference().source.replace("+=", "-="))


def rows(shard, table, **where):
    """Oldest first."""
    with snapshot(shard) as copy, closing(sqlite3.connect(copy)) as connection:
        connection.row_factory = sqlite3.Row
        found = map(dict, connection.execute(f"SELECT * FROM {table}"))
        return [row for row in found if where.items() <= row.items()]


def service_config(scratch, *, judge=None, kernels=None, **options):
    judge_config = JudgeConfig(**{"secret": SECRET, "scratch": scratch, "shard": scratch / "shard.db"} | (judge or {}))
    options.setdefault("grading", Grading(call_timeout=2))
    return ServiceConfig(
        judge=judge_config, kernels=kernels or (kernel("axpy"), kernel("relu")), token=TOKEN, **options
    )


class Client(httpx.Client):
    def __init__(self, url, token=TOKEN):
        headers = {"Authorization": f"Bearer {token}"}
        super().__init__(base_url=url, headers=headers, timeout=120, trust_env=False, verify=False)
        self.token = token

    def send_source(self, route, source, kernel="axpy", headers=None, **fields):
        return self.post(route, json={"kernel": kernel, **source.model_dump(mode="json"), **fields}, headers=headers)

    def grade(self, route, source, **fields):
        return self.send_source(route, source, **fields).raise_for_status().json()

    def episode(self, episode_id, kernel="axpy"):
        answer = self.post("/episodes", json={"episode_id": episode_id, "kernel": kernel}).raise_for_status()
        return Client(self.base_url, answer.json()["token"])

    def end(self, episode_id, stop="finished", workspace=None):
        body = {"stop": stop, "workspace": workspace and workspace.model_dump(mode="json")}
        return self.post(f"/episodes/{episode_id}/end", json=body).raise_for_status().json()


def _serve(config, pipe):
    from hpcbench.judge.service.server import serve

    os.chdir("/")
    serve(config, pipe.send)


@contextmanager
def running_judge(config):
    """A client with the job's token. Its `process` is the judge."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(config, theirs))
    process.start()
    theirs.close()
    try:
        assert ours.poll(60), "the judge did not start"
        with Client(ours.recv()) as client:
            client.process, client.shard = process, config.judge.shard
            yield client
    finally:
        process.terminate()
        process.join(20)
        process.kill()
