"""What `hpcbench sweep` does with its cases: the judge measures, and the analysis keeps and shows the results."""

import json
import sys
from collections.abc import Sequence

from hpcbench.analysis.sheets.formats import one_line
from hpcbench.cli.analysis_options import print_sheets
from hpcbench.cli.options import print_json
from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.paths import ResultPaths
from hpcbench.core.sweep import SweepRow, stem
from hpcbench.core.terms import Status
from hpcbench.judge.host.gpus import Gpu
from hpcbench.tools.sweep.grid import SweepCase
from hpcbench.tools.sweep.measure import Sweep, label_fits
from hpcbench.tools.sweep.results.rows import add_row, append, newest, read_rows
from hpcbench.tools.sweep.results.summary import sweep_sheets, write_summary


def check_gpu(results: ResultPaths, gpu: Gpu) -> None:
    if (rows := read_rows(results)) and rows[0].card != gpu.name:
        raise UserError(f"{shown(results.root)} is of {rows[0].card}, and this is {gpu.name}. Use another --platform.")
    if not label_fits(results.platform, gpu):
        print(f'Warning: the label "{results.platform}" is not in this GPU\'s name, {gpu.name}.', file=sys.stderr)


def time_cases(begun: Sweep, cases: Sequence[SweepCase], results: ResultPaths) -> list[SweepRow]:
    """Each row is saved as it comes, so an interrupted sweep keeps what it has timed."""
    rows = []
    for number, case in enumerate(cases, 1):
        name = stem(case.kernel.id, begun.mode, begun.frameworks)
        print(f"{number}/{len(cases)} {case.kernel.id} {case.dtype} {case.label}", file=sys.stderr)
        for timed in begun.time(case):
            add_row(results.csv(name), timed.row)
            entry = timed.row.model_dump(mode="json") | {"grade": timed.grade and timed.grade.model_dump(mode="json")}
            append(results.log(name), json.dumps(entry) + "\n")
            rows.append(timed.row)
    return rows


def summarize(results: ResultPaths, own: Sequence[SweepRow] | None, as_json: bool) -> None:
    """Writes the whole platform's summary and figure, and prints this sweep's own rows if there are any."""
    from hpcbench.tools.sweep.results.figure import write_figures

    if not (rows := newest(read_rows(results))):
        raise UserError(f"{shown(results.root)} has no rows. On that GPU: hpcbench sweep --platform {results.platform}")
    summary, figures = write_summary(results, rows), write_figures(results, rows)
    rows = newest(own) if own else rows
    if as_json:
        print_json([row.model_dump(mode="json") for row in rows])
        return
    print_sheets(sweep_sheets(rows))
    print(f"\nWrote {', '.join(map(shown, [summary, *figures]))}.")
    if not figures:
        print("There is no figure: no timed case has flops and bytes.")


def profile_cases(
    begun: Sweep,
    cases: Sequence[SweepCase],
    results: ResultPaths,
    command: str,
    *,
    probe: bool,
    profile: bool,
    as_json: bool,
) -> set[Status]:
    """`command` is the one that makes these cases' launch probes."""
    from hpcbench.tools.sweep.profiles import Profiles

    profiles, findings = Profiles(begun, results, command), []
    if not probe:
        profiles.check_probed(cases)
    for case in cases:
        for finding in profiles.findings(case, probe=probe, profile=profile):
            findings.append(finding)
            if profile:
                append(
                    results.profile(stem(case.kernel.id, begun.mode, begun.frameworks)), f"{begun.stamp} {finding}\n"
                )
            if not as_json:
                print("\n".join(map(one_line, str(finding).split("\n"))), flush=True)
    if as_json:
        print_json([finding.model_dump(mode="json") for finding in findings])
    return {finding.status for finding in findings}
