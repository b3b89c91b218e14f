"""A worker opens its own GPU alone. The machine is a made-up tree, whose device files are the test's own."""

import errno
import json
import os
import stat
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading
from hpcbench.core.terms import Isolation
from hpcbench.judge.backends.gpu.client import GpuClient
from hpcbench.judge.backends.gpu.operations import GpuOperations, GpuServerConfig
from hpcbench.judge.backends.gpu.workers.factory import WorkerFactory
from hpcbench.judge.build.gpu_sandbox.policy import PythonStack
from hpcbench.judge.host.context import GradeContext, PhaseTimes
from hpcbench.judge.host.gpus import AMD, NO_GPU, NVIDIA, Gpu, check_device_files, confined_environment, find_gpus
from hpcbench.judge.host.lanes import Lane
from hpcbench.judge.host.toolkit import Toolkit
from hpcbench.judge.host.vendors import device_files
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.sandbox.fork_server import ForkServer
from hpcbench.sandbox.policy import GIB, Policy
from hpcbench.sandbox.sandbox import SOURCES, compile_trusted
from tests.support import need

CORES = tuple(os.sched_getaffinity(0))
ISOLATIONS = [Isolation.LANDLOCK, pytest.param(Isolation.BUBBLEWRAP, marks=pytest.mark.full)]
OPEN_EACH = """
import os, sys
for name in sys.argv[1:]:
    try:
        print(os.stat(name) and os.open(name, os.O_RDWR) and 0, flush=True)
    except OSError as error:
        print(error.errno, flush=True)
"""


class Machine:
    def __init__(self, root):
        self.root = root

    def write(self, name, text=""):
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def nvidia(self, minors):
        """CUDA's order is the buses', and the minor numbers are in another."""
        for name in ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "nvidia-modeset"):
            self.write(f"dev/{name}")
        gpus = []
        for bus, minor in enumerate(minors):
            bus_id = f"0000:{bus + 0x1A:02x}:00.0"
            self.write(f"dev/nvidia{minor}")
            text = f"Model: \t\t NVIDIA H100\nBus Location: \t {bus_id}\nDevice Minor: \t {minor}\nGPU Excluded:\t No\n"
            self.write(f"proc/driver/nvidia/gpus/{bus_id}/information", text)
            gpus.append(Gpu(NVIDIA, "H100", f"GPU-{bus}abc", bus_id, "sm_90", 1, "/usr/lib/libcuda.so.1"))
        return gpus

    def amd(self, gpus):
        """Two CPUs come first. Each GPU or partition is a unique id and a render minor."""
        self.write("dev/kfd")
        for number, (unique, minor) in enumerate([(0, 0), (0, 0), *gpus]):
            text = f"cpu_cores_count {0 if minor else 64}\ndrm_render_minor {minor}\nunique_id {unique}\n"
            self.write(f"sys/class/kfd/kfd/topology/nodes/{number}/properties", text)
            if minor:
                self.write(f"dev/dri/renderD{minor}")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(device_files, "ROOT", tmp_path / "machine")
    return Machine(tmp_path / "machine")


def amd(selector):
    return Gpu(AMD, "MI350X", selector, "0000:05:00.0", "gfx950", 1, "/usr/lib/libamdhip64.so")


def names(gpu):
    return [file.name for file in gpu.devices]


def test_an_nvidia_gpu_is_found_by_its_minor_number_and_not_by_cudas(machine):
    gpus = machine.nvidia([2, 10, 1])
    assert names(gpus[0]) == ["nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "nvidia2"]
    assert [names(gpu)[3:] for gpu in gpus[1:]] == [["nvidia10"], ["nvidia1"]]
    assert confined_environment(gpus[::-2]) == {"CUDA_VISIBLE_DEVICES": "GPU-2abc,GPU-0abc"}


def test_a_judge_that_cannot_tell_whose_a_file_is_refuses_to_start_unless_it_is_unconfined(machine, monkeypatch):
    known, other = machine.nvidia([0, 1])
    monkeypatch.setattr("hpcbench.judge.host.gpus.find_gpus", lambda: (known, replace(other, bus_id="0000:ff:00.0")))
    with pytest.raises(UserError, match=r"cannot be kept off the other GPUs.*0000:ff:00.0.*`isolation: none`"):
        check_device_files(Isolation.AUTO)
    check_device_files(Isolation.NONE)


def test_a_single_grade_on_such_a_gpu_gets_the_same_error(machine, toolkit, tmp_path):
    gpu = replace(machine.nvidia([0, 1])[0], bus_id="0000:ff:00.0")
    context = GradeContext(toolkit, Grading(), Isolation.LANDLOCK, Lane(CORES, CORES, gpu), PhaseTimes())
    client = GpuClient(GpuServerConfig(gpu, tmp_path, [], Seeds(b"secret")))
    with closing(client), pytest.raises(UserError, match="cannot be kept off the other GPUs"):
        client.call(context, GpuOperations.compare_clocks)


def test_a_container_with_one_gpu_needs_no_folder_of_the_drivers(machine):
    (gpu,) = machine.nvidia([5])
    assert names(replace(gpu, bus_id="hidden"))[3:] == ["nvidia5"]


def test_a_mig_slice_gets_the_capabilities_of_its_own_gpu(machine):
    gpu = replace(machine.nvidia([1, 0])[0], selector="MIG-abc")
    for place, minor in {"gpu1/mig/gi2": 156, "gpu1/mig/gi2/ci0": 157, "gpu0/mig/gi1": 12}.items():
        machine.write(f"proc/driver/nvidia/capabilities/{place}/access", f"DeviceFileMinor: {minor}\n")
        machine.write(f"dev/nvidia-caps/nvidia-cap{minor}")
    assert names(gpu)[3:] == ["nvidia1", "nvidia-cap156", "nvidia-cap157"]


def test_an_amd_gpu_or_partition_is_found_as_rocm_counts_them(machine):
    machine.amd([(0xA1, 136), *((0xB2, 128 + part) for part in range(8)), (0xC3, 144)])
    (machine.root / "dev/dri/renderD136").unlink()  # as in a container that was not given it
    assert names(amd("GPU-00000000000000c3")) == names(amd("8")) == ["kfd", "renderD144"]
    assert [names(amd(str(part)))[1] for part in (0, 7)] == ["renderD128", "renderD135"]
    assert confined_environment([amd("5")]) == {"ROCR_VISIBLE_DEVICES": "0"}
    assert confined_environment([amd("8"), amd("2"), amd("8"), amd("5")]) == {"ROCR_VISIBLE_DEVICES": "2,0,1"}
    for selector in ("GPU-00000000000000b2", "GPU-00000000000000a1", "9"):
        with pytest.raises(UserError, match="cannot be kept off the other GPUs"):
            names(amd(selector))


@pytest.fixture(scope="module")
def toolkit(tmp_path_factory):
    return Toolkit(tmp_path_factory.mktemp("a judge é"), [])


def errors_on_opening(files, toolkit, gpu, isolation, warm=False):
    """For each file 0 or an errno, under a real worker's policy."""
    sandbox, workers = toolkit.sandbox, WorkerFactory(toolkit, gpu)
    context = GradeContext(toolkit, Grading(), sandbox.choose(isolation), Lane(CORES, CORES, gpu), PhaseTimes())
    python, server = toolkit.interpreter(()).command, None
    if warm:
        serve = (
            f"import sys; sys.path[0] = {json.dumps(str(workers.code))}; from hpcbench.sandbox.fork_server import serve"
        )
        program = [*python, "-c", f"{serve}; sys.argv = serve(*sys.argv[1:])[-{len(files) + 1}:]\n{OPEN_EACH}"]
        server = ForkServer(program, sandbox.gpu_environment({}, gpu.devices), sandbox.monitor_library, sandbox.scratch)
    with sandbox.folder() as folder:
        policy = workers.policy(PythonStack(), context, folder)
        with sandbox.start([*python, "-c", OPEN_EACH, *map(str, files)], policy, isolation, server=server) as process:
            process.turn(60)
            output = process.output()
    if server:
        server.close()
    return list(map(int, output.split()))


@pytest.mark.parametrize("way", [*ISOLATIONS, "warm"])
@pytest.mark.parametrize("vendor", [AMD, NVIDIA])
def test_a_worker_opens_its_own_gpu_and_is_refused_the_others_as_by_a_cgroup(machine, toolkit, vendor, way):
    """ROCm passes over a GPU that gives EPERM, and fails altogether on EACCES."""
    machine.amd([(1, 128), (2, 129), (3, 130)])
    nvidia = machine.nvidia([1, 2, 0])
    gpu, pattern = (amd("2"), "dev/dri/*") if vendor == AMD else (nvidia[1], "dev/nvidia[0-9]")
    gpus = sorted(machine.root.glob(pattern))
    if way is Isolation.BUBBLEWRAP:  # it keeps device files closed, so these must be such
        need("bwrap")
        try:
            for file in gpus:
                file.unlink()
                os.mknod(file, stat.S_IFCHR | 0o600, Path(os.devnull).stat().st_rdev)
                file.read_bytes()
        except PermissionError:
            pytest.skip("no device file can be made here")
    isolation = Isolation.LANDLOCK if way == "warm" else way
    found = errors_on_opening([gpu.devices[0], *gpus], toolkit, gpu, isolation, warm=way == "warm")
    assert found == [0, errno.EPERM, errno.EPERM, 0]


OPENING_AS_IT_LOADS = """
#include <fcntl.h>
#include <pthread.h>
static void *look(void *none) { open("/dev/null", O_RDONLY); return none; }
__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    pthread_create(&thread, 0, look, 0);
    pthread_join(thread, 0);
}
"""


def test_the_preloaded_library_does_not_wait_for_the_loader(machine, toolkit, tmp_path):
    """The loader holds its lock while a library starts, and that library may be waiting for a thread of its own."""
    (source := tmp_path / "driver.c").write_text(OPENING_AS_IT_LOADS)
    library = compile_trusted(tmp_path / "driver.so", source, "-fPIC", "-shared", "-pthread")
    environment = toolkit.sandbox.gpu_environment({}, machine.nvidia([0, 1])[0].devices)
    code = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print('confined.so' in open('/proc/self/maps').read())"
    command = [*toolkit.interpreter(()).command, "-c", code, library]
    assert subprocess.check_output(command, env=environment, text=True, timeout=30) == "True\n"


def test_a_worker_changes_no_flags_of_a_file_that_it_may_read(toolkit, tmp_path):
    (file := tmp_path / "file").touch()
    code = """if True:
        import fcntl, struct, sys
        SET_FLAGS, NO_DUMP = 0x40086602, 0x40
        try:
            fcntl.ioctl(open(sys.argv[1]), SET_FLAGS, struct.pack("l", NO_DUMP))
        except OSError as error:
            print(error.errno)
    """
    python, _, readable = toolkit.interpreter(())
    with toolkit.sandbox.folder() as folder:
        policy = Policy(folder=folder, cores=CORES, memory_bytes=GIB, readable=(*readable, file), accelerated=True)
        with toolkit.sandbox.start([*python, "-c", code, str(file)], policy, Isolation.LANDLOCK) as process:
            process.turn(60)
            assert process.output() == str(errno.ENOTTY)


@pytest.mark.full
def test_triton_can_fill_its_cache_under_landlocks_first_version(tmp_path, monkeypatch):
    older = [Path(__file__).with_name("older_kernel.c"), "-Wl,--wrap=syscall", "-DLANDLOCK=1"]
    monkeypatch.setattr("hpcbench.sandbox.sandbox.SOURCES", [*SOURCES, *older, "-DBROKERS=1", "-DREADS_MEMORY=1"])
    monkeypatch.setattr("hpcbench.sandbox.sandbox.landlock_version", lambda: 1)
    pytest.importorskip("triton")
    toolkit = Toolkit(tmp_path, [])
    code = """if True:
        import os, sys
        sys.path.insert(0, sys.argv[1])
        from triton.runtime.cache import FileCacheManager
        print(len(open(FileCacheManager("key").put(b"x" * 20000, "kernel.cubin")).read()))
        os.mkdir("folder")
        try:
            os.rename("folder", ".triton/folder")
        except OSError as error:
            print(error.errno)
    """
    (python, packages, _), workers = toolkit.interpreter(("triton",)), WorkerFactory(toolkit, NO_GPU)
    context = GradeContext(toolkit, Grading(), Isolation.LANDLOCK, Lane(CORES, CORES, NO_GPU), PhaseTimes())
    with toolkit.sandbox.folder() as folder:
        policy = workers.policy(PythonStack(("triton",)), context, folder)
        with toolkit.sandbox.start([*python, "-c", code, str(packages)], policy, Isolation.LANDLOCK) as process:
            process.turn(120)
            assert process.output().split() == ["20000", str(errno.EXDEV)]
        assert [file.name for file in folder.glob(".triton/cache/key/*")] == ["kernel.cubin"]


COUNT = """
import ctypes, sys
library, count = ctypes.CDLL(sys.argv[1]), ctypes.c_int()
if "hip" in sys.argv[1]:
    assert not library.hipGetDeviceCount(ctypes.byref(count))
    name = library.hipDeviceGetPCIBusId
else:
    assert not library.cuInit(0) and not library.cuDeviceGetCount(ctypes.byref(count))
    name = library.cuDeviceGetPCIBusId
for index in range(count.value):
    assert not name(bus_id := ctypes.create_string_buffer(64), 64, index)
    print(bus_id.value.decode().lower())
"""


@pytest.mark.gpu
@pytest.mark.parametrize("isolation", [Isolation.LANDLOCK, Isolation.BUBBLEWRAP])
def test_on_real_gpus_the_driver_starts_and_finds_one_even_without_its_variable(toolkit, isolation):
    """On a machine with one GPU this shows only that the driver starts."""
    assert find_gpus(), "this test needs a GPU"
    try:
        toolkit.sandbox.choose(isolation)
    except UserError as error:
        pytest.skip(str(error))
    for gpu in find_gpus():
        context = GradeContext(toolkit, Grading(), isolation, Lane(CORES, CORES, gpu), PhaseTimes())
        with toolkit.sandbox.folder() as folder:
            policy = WorkerFactory(toolkit, gpu).policy(PythonStack(), context, folder)
            variables = {name: value for name, value in policy.environment.items() if name not in gpu.environment}
            command = [*toolkit.interpreter(()).command, "-c", COUNT, gpu.library]
            with toolkit.sandbox.start(command, replace(policy, environment=variables), isolation) as process:
                process.turn(120)
                assert process.output() == gpu.bus_id
