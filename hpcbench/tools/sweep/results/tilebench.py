"""TileBench's result files, `<operator>_<mode>.csv`, to and from a platform's sweep rows.

Its NKI columns were timed on another machine, with a torch of their own. So they belong to another platform.
"""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from hpcbench.analysis.tables.export import write_csv
from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.paths import ResultPaths
from hpcbench.core.spreadsheets import CsvFile
from hpcbench.core.sweep import SweepRow, stem
from hpcbench.core.terms import Framework, Status
from hpcbench.suites.common.json_files import as_record
from hpcbench.suites.tilebench.dtypes import our_dtype, their_dtype
from hpcbench.tools.sweep.results.rows import add_row, newest, read_rows
from hpcbench.tools.sweep.results.summary import grouped

TORCH, TRITON, CUTILE, TILELANG, NKI = map(Framework, ("torch", "triton", "cutile", "tilelang", "nki"))
TIMES = {"torch_ms": TORCH, "triton_ms": TRITON, "cutile_ms": CUTILE, "tilelang_ms": TILELANG}
NKI_TIMES = {"torch_nki_ms": TORCH, "nki_ms": NKI}
RATIOS = {  # a numerator, a denominator, and decimals
    "speedup_triton": ("torch_ms", "triton_ms", 2),
    "speedup_cutile": ("torch_ms", "cutile_ms", 2),
    "triton_vs_cutile": ("cutile_ms", "triton_ms", 4),
    "speedup_tilelang": ("torch_ms", "tilelang_ms", 2),
    "speedup_nki": ("torch_nki_ms", "nki_ms", 2),
}
HEADER = """params dtype torch_ms triton_ms cutile_ms speedup_triton speedup_cutile triton_vs_cutile tilelang_ms
    speedup_tilelang torch_nki_ms nki_ms speedup_nki"""
COLUMNS = HEADER.split()
NO_TIME = ("", "nan", "n/a", "-")
PROTOCOL = "tilebench"
LONGEST_MS = 1e9


def import_results(paths: Sequence[Path], gpu: ResultPaths, nki: ResultPaths | None, stamp: str) -> list[SweepRow]:
    """The rows that were new. Nothing is written unless every file is sound."""
    _check_apart(gpu, nki)
    files = [file for path in paths for file in (sorted(path.glob("*.csv")) if path.is_dir() else [path])]
    if not files:
        raise UserError(f"{shown(paths[0])} has no CSV file. Give a folder such as results/B200/csv.")
    found: dict[tuple[object, ...], SweepRow] = {}
    for where, row in (each for file in files for each in _read(file, gpu, nki, stamp)):
        if found.setdefault(_key(row), row) != row:
            raise UserError(f"{where}: this case came before, with other times. Keep one of the two.")
    added = []
    for results in filter(None, (gpu, nki)):
        old = read_rows(results)
        if old and old[0].protocol != PROTOCOL:
            raise UserError(f"{shown(results.root)} holds sweeps of {old[0].card}. Import under another label.")
        kept = {_key(row): row.model_copy(update={"stamp": stamp}) for row in newest(old)}
        added += [(results, row) for key, row in found.items() if key[0] == results.platform and kept.get(key) != row]
    for results, row in added:
        add_row(results.csv(stem(row.kernel, row.mode, [row.framework])), row)
    return [row for _, row in added]


def export_results(gpu: ResultPaths, nki: ResultPaths | None, out: Path) -> list[Path]:
    """A file for each kernel and mode. Its ratios are those of its own columns."""
    _check_apart(gpu, nki)
    if out.resolve() in [(each.root / "csv").resolve() for each in (gpu, nki) if each]:
        raise UserError(f"{shown(out)} holds the platform's own rows. Give another --out.")
    cells = [*_cells(gpu, TIMES), *(_cells(nki, NKI_TIMES) if nki else ())]
    tables: dict[Path, dict[tuple[str, str], dict[str, int]]] = {}
    for row, times in cells:
        cases = tables.setdefault(out / f"{row.kernel}_{row.mode}.csv", {})
        cases.setdefault((row.sizes, their_dtype(row.dtype)), {}).update(times)
    for path, cases in tables.items():
        lines = [{"params": case[0], "dtype": case[1], **_written(times)} for case, times in cases.items()]
        write_csv([pd.DataFrame(lines, columns=[c for c in COLUMNS if any(c in line for line in lines)])], path)
    return list(tables)


def _check_apart(gpu: ResultPaths, nki: ResultPaths | None) -> None:
    if nki and nki.platform == gpu.platform:
        raise UserError("--nki-platform: the NKI columns are of another machine. Give it a label of its own.")


def _key(row: SweepRow) -> tuple[object, ...]:
    return row.platform, row.kernel, row.mode, row.sizes, row.dtype, row.framework


def _read(path: Path, gpu: ResultPaths, nki: ResultPaths | None, stamp: str) -> Iterator[tuple[str, SweepRow]]:
    table = CsvFile(path, COLUMNS)
    if not (name := re.fullmatch(r"(.+)_(default|autotune)", path.stem)):
        raise UserError(f"{shown(path)}: its name must be OPERATOR_default.csv or OPERATOR_autotune.csv.")
    for where, cells in _rows(table):
        case = {"stamp": stamp, "kernel": name[1], "mode": name[2], "protocol": PROTOCOL}
        case |= {"sizes": cells["params"], "dtype": our_dtype(cells["dtype"])}
        for results, columns in ((gpu, TIMES), (nki, NKI_TIMES)):
            times = {each: _ns(cells.get(column, ""), f"{where}: {column}") for column, each in columns.items()}
            for framework, ns in ((framework, ns) for framework, ns in times.items() if ns):
                if results is None:
                    raise UserError(f"{where}: its NKI times are of another machine. Name that with --nki-platform.")
                timed = {"status": Status.OK, "candidate_ns": ns, "baseline_ns": times[TORCH]}
                alone = {"status": Status.UNSUPPORTED, "detail": f"{_ms(ns)} ms, with no time of torch's beside it."}
                place = {"platform": results.platform, "card": f"{results.platform}, as TileBench timed it"}
                values = {**case, **place, "framework": framework, **(timed if times[TORCH] else alone)}
                yield where, as_record(SweepRow, values, where)


def _rows(table: CsvFile) -> Iterator[tuple[str, dict[str, str]]]:
    """Check the header, and yield the place and the cells of each row."""
    advice = f"TileBench's columns are {','.join(COLUMNS)}."
    for index, column in enumerate(table.columns):
        if column and (column not in COLUMNS or column in table.columns[:index]):
            raise UserError(f'{table.header_place}: "{column[:60]}" is repeated or unknown. {advice}')
    if not {"params", "dtype", "torch_ms"} <= set(table.columns):
        raise UserError(f"{table.header_place}: params, dtype or torch_ms is missing. {advice}")
    for where, cells in table.rows(*TIMES, *NKI_TIMES):
        yield where, {column: cell.strip() for column, cell in cells.items()}


def _ns(cell: str, where: str) -> int | None:
    if cell.lower() in NO_TIME:
        return None
    try:
        ms = float(cell)
    except ValueError:
        ms = math.nan
    if not 1e-6 <= ms <= LONGEST_MS:
        raise UserError(f'{where}: "{cell[:40]}" is no time. Write milliseconds above 0, such as 0.25, or nothing.')
    return round(ms * 1e6)


def _cells(results: ResultPaths, columns: dict[str, Framework]) -> Iterator[tuple[SweepRow, dict[str, int]]]:
    """Each case that was timed, in the order in which it first was."""
    names, rows = {framework: column for column, framework in columns.items()}, read_rows(results)
    timed = [row for row in newest(rows) if row.status is Status.OK and row.framework in names]
    if not timed:
        raise UserError(f"{shown(results.root)} has no time of {' or '.join(names)}. Sweep or import some first.")
    cases = grouped(timed, lambda row: _key(row)[:-1])
    torch_first = sorted(rows, key=lambda row: row.framework is not TORCH)
    for same in filter(None, map(cases.get, dict.fromkeys(_key(row)[:-1] for row in torch_first))):
        times = {names[row.framework]: row.candidate_ns or 0 for row in same}
        yield same[0], {names[TORCH]: same[0].baseline_ns or 0} | times


def _written(times: dict[str, int]) -> dict[str, str]:
    ratios = {name: f"{times[a] / times[b]:.{n}f}" for name, (a, b, n) in RATIOS.items() if a in times and b in times}
    return {column: _ms(ns) for column, ns in times.items()} | ratios


def _ms(ns: int) -> str:
    """Four decimals, or more where those would lose something."""
    return f"{ns / 1e6:.6f}".removesuffix("0").removesuffix("0")
