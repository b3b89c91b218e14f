"""A plain schedule for a CPU, since TVM has no default one."""

import contextlib
from typing import Any

from tvm import s_tir, tirx

MOST_STAGES = 200  # Python's loops are unrolled, and scheduling is quadratic in the stages


def scheduled(function: Any) -> Any:
    """Return a schedule that fuses each map into its only reader, and uses all threads."""
    schedule = s_tir.Schedule(function)
    stages = _stages(schedule)
    if len(stages) > MOST_STAGES:
        raise NotImplementedError(f"{len(stages)} stages, once its Python loops are unrolled")
    for stage in reversed(stages):
        _inline_if_map(schedule, stage)
    for stage in _stages(schedule):
        _parallelize(schedule, stage)
    return schedule


def fits_in_place(schedule: Any, name: str) -> bool:
    """Whether each old value of an inout array is read only before its new one is written, or to compute it."""
    blocks = [schedule.get(stage) for stage in _stages(schedule)]
    position = [block.name_hint for block in blocks].index(f"result_{name}")
    writer = blocks[position]
    for block in blocks[position:]:
        for read in block.reads:
            is_own_element = block.same_as(writer) and _subscript(read) == _subscript(writer.writes[0])
            if read.source.name == f"given_{name}" and not is_own_element:
                return False
    return True


def _stages(schedule: Any) -> list[Any]:
    return list(schedule.get_child_blocks(schedule.get_sblock("root")))


def _inline_if_map(schedule: Any, stage: Any) -> None:
    """Inline a stage that is no reduction, unless that would compute its elements more than once."""
    is_reduction = schedule.get(stage).init is not None
    readers = schedule.get_consumers(stage)
    if is_reduction or len(readers) != 1:
        return
    if len(schedule.get_loops(readers[0])) <= len(schedule.get_loops(stage)):
        with contextlib.suppress(s_tir.ScheduleError):  # then it keeps its own array
            schedule.compute_inline(stage)


def _parallelize(schedule: Any, stage: Any) -> None:
    """Run on all threads the outermost loop that is independent, and whose length is no constant."""
    for loop, axis in zip(schedule.get_loops(stage), schedule.get(stage).iter_vars, strict=False):
        is_constant = isinstance(schedule.get(loop).extent, tirx.IntImm)
        if axis.iter_type == tirx.IterVar.DataPar and not is_constant:
            schedule.parallel(loop)
            return


def _subscript(region: Any) -> str:
    return str(region).partition("[")[2]
