"""The back end for a source that runs as several MPI or torch.distributed ranks, on one node or more.

On the judge's node:

    backend.py                     one grade. Start reading here
    group.py, placement.py         all the ranks of one side, called as one worker; which rank runs where
    links.py, allocation.py        the calls from the judge to each node; the nodes of a Slurm allocation
    checks.py, mpi.py, describe.py what this machine can grade; the site's MPI; what an optimizer is told

On every node, the judge's too:

    node.py, rank.py               one grade's ranks on this node; one rank
    runtimes.py, pmi.py, native/   the program that a rank runs, and how ranks find each other
    device_copier.py               the copy of a rank's arguments on its GPU
"""
