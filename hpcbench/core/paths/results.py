"""The paths of what analyses and sweeps write."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class AnalysisPaths:
    """A run's analysis/, or the folder that `extract --out` wrote."""

    root: Path

    @property
    def contents(self) -> Path:
        return self.root / "contents.json"

    def table(self, table: str, suffix: str = "parquet") -> Path:
        return self.root / f"{table}.{suffix}"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def receipts(self) -> Path:
        return self.root / "receipts"

    def cached_shard(self, key: str) -> Path:
        return self.root / ".shards" / f"{key}.arrows"

    def of_run(self, run: str) -> Path:
        """Return the folder of one run's own tables, where `--out` takes several runs."""
        return self.root / "runs" / run

    def figure(self, figure: str, suffix: str) -> Path:
        return self.root / "figures" / f"{figure}.{suffix}"


@dataclass(frozen=True)
class ResultPaths:
    """What sweeps left of one platform. A `stem` is `<kernel>_<mode>_<frameworks>`."""

    root: Path

    @property
    def platform(self) -> str:
        return self.root.name

    def csv(self, stem: str) -> Path:
        return self.root / "csv" / f"{stem}.csv"

    def csvs(self) -> list[Path]:
        return sorted(self.root.glob("csv/*.csv"))

    def log(self, stem: str) -> Path:
        return self.root / "logs" / f"{stem}.jsonl"

    def profile(self, stem: str) -> Path:
        return self.root / "profiles" / f"{stem}.txt"

    def launch_probe(self, stem: str, key: str) -> Path:
        return self.root / "probes" / f"{stem}.{key[:16]}.json"

    @property
    def summary(self) -> Path:
        return self.root / "summary.md"

    def figure(self, figure: str, suffix: str) -> Path:
        return self.root / "figures" / f"{figure}.{suffix}"
