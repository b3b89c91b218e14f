"""All that `hpcbench claims` shows."""

from dataclasses import dataclass
from pathlib import Path

from hpcbench.analysis.figures.claims import claims_picture
from hpcbench.analysis.statistics.claims import SetupClaims, SlotClaim, remarks, setup_claims, slot_claims
from hpcbench.analysis.tables.selection import Results


@dataclass(frozen=True)
class ClaimsReport:
    setups: list[SetupClaims]
    slots: list[SlotClaim]
    notes: tuple[str, ...]
    figure_files: list[Path]  # none if no claimed speedup has a verdict


def claims_report(results: Results) -> ClaimsReport:
    """Set the imports' claims beside their grades, and write the figure."""
    answers = results.answers
    slots = slot_claims(answers)
    setups = setup_claims(answers, slots)
    picture = claims_picture(answers, slots)
    files = picture.write(results.folder) if picture else []
    return ClaimsReport(setups, slots, (*answers.notes, *remarks(slots)), files)
