"""Seeds that derive from the run's secret. Knowing one tells nothing of another."""

import hmac
import random
import uuid
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Seeds:
    """A family of seeds. Each is named by its purpose, such as ("edge", 3), and one purpose always gives one seed."""

    key: bytes = field(repr=False)

    def within(self, *purpose: object) -> "Seeds":
        """Return a family of its own for this purpose."""
        message = "\0".join(map(str, purpose)).encode()
        return Seeds(hmac.digest(self.key, message, "sha256"))

    def for_grade(self) -> "Seeds":
        """Return a new family at each call, so that no two grades draw the same values."""
        return self.within("grade", uuid.uuid4())

    def of(self, *purpose: object) -> int:
        """Return the 64-bit seed for this purpose."""
        return int.from_bytes(self.within(*purpose).key[:8])

    def rng(self, *purpose: object) -> random.Random:
        """Return a generator that is seeded for this purpose."""
        return random.Random(self.within(*purpose).key)
