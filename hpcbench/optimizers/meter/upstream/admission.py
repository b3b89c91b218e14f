"""Waiting for one of a server's slots here, where the wait can be told from the model's own time."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hpcbench.optimizers.task.budget import Budget


class Admission:
    """One for all episodes of a gateway, used only on its loop. Requests are admitted in the order that they came."""

    def __init__(self) -> None:
        self._free: dict[str, asyncio.Semaphore] = {}

    @asynccontextmanager
    async def slot(self, url: str, slots: int | None, budget: Budget) -> AsyncIterator[None]:
        """Hold one of the replica's `slots`, and book the wait for it as queued. With None, nothing waits."""
        if slots is None:
            yield
            return
        began = time.monotonic()
        async with self._free.setdefault(url, asyncio.Semaphore(slots)):
            budget.queued += time.monotonic() - began
            yield
