"""Dividing a node's CPUs between the roles that share it."""

from collections.abc import Sequence
from itertools import chain

from hpcbench.core.terms import Role
from hpcbench.judge.host.lanes import Cpu
from hpcbench.store.jobs import Placement

Core = list[int]  # the ids of its hardware threads, which stay together


def divide_cpus(
    placements: Sequence[Placement], cpus: Sequence[Cpu], threads: int | None, may_split: bool
) -> tuple[dict[Placement, list[int]], bool]:
    """Return each rank's CPUs, and whether each role has CPUs of its own.

    `threads` is what the judge's kernels need. Unless `may_split`, or with too few cores, all roles share all CPUs.
    """
    domains = _cores_by_domain(cpus)
    cores = [core for domain in domains for core in domain]
    roles = {placement.role for placement in placements}
    for_judge = max(_upper_half(domains), threads or 1) if Role.JUDGE in roles else 0
    has_room = len(cores) - for_judge >= len(roles - {Role.JUDGE})
    splits = may_split and len(roles) > 1 and has_room
    shares = _split(cores, for_judge, roles) if splits else dict.fromkeys(roles, cores)
    by_rank = {placement: list(chain.from_iterable(shares[placement.role])) for placement in placements}
    return by_rank, splits or len(roles) == 1


def _cores_by_domain(cpus: Sequence[Cpu]) -> list[list[Core]]:
    layout: dict[int, dict[int, Core]] = {}
    for cpu in cpus:
        domain = layout.setdefault(cpu.domain, {})
        domain.setdefault(cpu.core, []).append(cpu.id)
    return [list(domain.values()) for domain in layout.values()]


def _upper_half(domains: Sequence[Sequence[Core]]) -> int:
    """Count the cores in the upper half of the NUMA domains, or half of the cores if there is one domain."""
    if len(domains) == 1:
        return len(domains[0]) // 2
    return sum(len(domain) for domain in domains[len(domains) // 2 :])


def _split(cores: list[Core], for_judge: int, roles: set[Role]) -> dict[Role, list[Core]]:
    """Give the judge the last cores. Agents mostly wait, so beside a server they take a quarter of the rest."""
    rest = cores[: len(cores) - for_judge]
    shares = {Role.JUDGE: cores[len(rest) :], Role.AGENT: rest, Role.INFERENCE: rest}
    if Role.AGENT in roles and Role.INFERENCE in roles:
        for_agents = max(1, len(rest) // 4)
        shares[Role.AGENT] = rest[:for_agents]
        shares[Role.INFERENCE] = rest[for_agents:]
    return shares
