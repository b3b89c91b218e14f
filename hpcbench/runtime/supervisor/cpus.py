"""Dividing a node's CPUs between the roles that share it."""

from collections.abc import Sequence

from hpcbench.core.terms import Role
from hpcbench.judge.host.lanes import Cpu
from hpcbench.store.jobs import Placement


def divide_cpus(
    placements: Sequence[Placement], cpus: Sequence[Cpu], threads: int | None, may_split: bool
) -> tuple[dict[Placement, list[int]], bool]:
    """Each placement's CPUs, and whether the judge has its own.

    The judge takes the upper half of the NUMA domains, or of the cores if there is one domain. Agents mostly wait,
    so beside a server they take a quarter of the rest. With too few cores, all share all.
    """
    layout: dict[int, dict[int, list[int]]] = {}  # a core's hardware threads stay together
    for cpu in cpus:
        layout.setdefault(cpu.domain, {}).setdefault(cpu.core, []).append(cpu.id)
    domains = list(layout.values())
    cores = [core for domain in domains for core in domain.values()]
    roles = {placement.role for placement in placements}
    shares = dict.fromkeys(roles, cores)
    judge = 0
    if Role.JUDGE in roles:
        half = sum(map(len, domains[len(domains) // 2 :])) if len(domains) > 1 else len(cores) // 2
        judge = max(half, threads or 1)
    apart = len(roles) == 1
    if may_split and not apart and len(cores) - judge >= len(roles - {Role.JUDGE}):
        rest, apart = cores[: len(cores) - judge], True
        shares = {Role.JUDGE: cores[len(rest) :], Role.AGENT: rest, Role.INFERENCE: rest}
        if {Role.AGENT, Role.INFERENCE} <= roles:
            agent = max(1, len(rest) // 4)
            shares |= {Role.AGENT: rest[:agent], Role.INFERENCE: rest[agent:]}
    return {placement: [cpu for core in shares[placement.role] for cpu in core] for placement in placements}, apart
