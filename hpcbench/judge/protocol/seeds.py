"""Seeds that derive from the run's secret. Knowing one tells nothing of another."""

import hmac
import random
import uuid
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Seeds:
    key: bytes = field(repr=False)

    def within(self, *purpose: object) -> "Seeds":
        return Seeds(hmac.digest(self.key, "\0".join(map(str, purpose)).encode(), "sha256"))

    def for_grade(self) -> "Seeds":
        """New at each call, so that values are never drawn twice."""
        return self.within("grade", uuid.uuid4())

    def of(self, *purpose: object) -> int:
        """64 bits."""
        return int.from_bytes(self.within(*purpose).key[:8])

    def rng(self, *purpose: object) -> random.Random:
        return random.Random(self.within(*purpose).key)
