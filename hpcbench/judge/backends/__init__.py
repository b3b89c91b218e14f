"""The back ends. Each has the buffers, workers and clock that check and time a source on one kind of device or suite.

Each is one subclass of Backend (see judge/protocol/backend.py) in its folder's backend.py, and none imports another.

    registry.py    chooses the back end for a kernel and a device. Start reading here
    cpu/           one process on a lane's cores
    gpu/           one GPU
    distributed/   MPI or torch.distributed ranks, on one node or more
    runner/        a suite's own runner script
    aie/           NPUEval's AI Engine kernels, checked on the host. It is the smallest, so copy it to begin a new one
    shared/        what cpu, distributed and aie build on: a worker process, the memory it shares, and the timed loop

docs/architecture.md#where-a-new-back-end-goes lists all that a new back end must change.
"""
