"""What this Linux kernel lets the jailer enforce under Landlock, and the error when that is too little."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Guarantee

LANDLOCK_SIGNALS = 6  # the version that added them
HARMS = {
    Guarantee.METADATA: "change the modes and times of your files",
    Guarantee.NETWORK: "reach other hosts",
    Guarantee.TERMINALS: "open your terminals",
}


@dataclass(frozen=True)
class KernelFeatures:
    landlock: int  # its version, or 0
    brokers: bool  # seccomp can hand an agent's calls to the jailer
    reads_memory: bool  # the jailer can read the paths in those calls

    @staticmethod
    def ask(jailer: Path) -> "KernelFeatures":
        """Ask the jailer. A machine on which it cannot even find out has none of the features."""
        words = subprocess.run([jailer, "-V"], capture_output=True, text=True, check=False).stdout.split()
        landlock, brokers, reads_memory = map(int, words or (0, 0, 0))
        return KernelFeatures(landlock, bool(brokers), bool(reads_memory))

    @property
    def lacking(self) -> set[Guarantee]:
        """The guarantees that Landlock cannot give here."""
        if not self.brokers:
            return set(Guarantee)
        return set() if self.reads_memory else {Guarantee.METADATA, Guarantee.TERMINALS}

    @property
    def confines_signals(self) -> bool:
        """Whether an agent is kept from signalling the user's other processes."""
        return self.brokers or self.landlock >= LANDLOCK_SIGNALS

    def require(self, *, network: bool, unenforced: set[Guarantee], failures: Sequence[str]) -> None:
        """Raise UserError unless the user does without all that is lacking. `failures` are other isolations'."""
        waived = {Guarantee.NETWORK} if network else set()  # an agent that is given the network needs no such guarantee
        lacking = sorted(self.lacking - waived)
        refused = [each for each in lacking if each not in unenforced]
        if not refused:
            return
        cause = "seccomp's user notification is missing, or a container's runtime has taken it"
        if self.brokers:
            cause = "a process may not read its child's memory, as with a kernel.yama.ptrace_scope above 1"
        harms = ", or ".join(f"{HARMS[each]} ({each})" for each in refused)
        raise UserError(
            f"under Landlock an agent here could {harms}: {'; '.join([cause, *failures])}."
            f" Use bubblewrap, or accept that with AGENT_UNENFORCED={','.join(lacking)}."
        )
