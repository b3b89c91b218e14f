"""A worker's own memory for timing a short call with its code still in the GPU's instruction caches."""

from hpcbench.judge.host.gpu_driver import Driver


class Staging:
    """Keeps the last call's inputs, so that a source can be run once on values that are not the timed ones."""

    def __init__(self, driver: Driver, size: int, flush_bytes: int) -> None:
        self.size = size
        self._driver = driver
        self._flush_bytes = flush_bytes
        # It holds the bytes that are written to flush the caches, and then two sets of inputs.
        self._memory = driver.allocate_private(flush_bytes + 2 * size)
        self._old = self._memory.address + flush_bytes
        self._new = self._old + size
        self._has_old = False

    def show_old_inputs(self, buffer: int) -> None:
        """Save the inputs at the address `buffer`, and put the last call's there if there was one."""
        self._driver.copy(self._new, buffer, self.size)
        if self._has_old:
            self._driver.copy(buffer, self._old, self.size)

    def show_new_inputs(self, buffer: int, flushes: int) -> None:
        """Put the saved inputs back, and flush the caches. The host gets ahead of the GPU meanwhile."""
        self._driver.copy(buffer, self._new, self.size)
        self._old, self._new = self._new, self._old
        self._has_old = True
        for _ in range(flushes):
            self._driver.fill(self._memory.address, self._flush_bytes)

    def close(self) -> None:
        self._driver.release(self._memory)
