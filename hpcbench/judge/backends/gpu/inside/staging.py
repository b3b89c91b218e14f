"""A worker's own memory for timing a short call with its code still in the GPU's instruction caches."""

from hpcbench.judge.host.gpu_driver import Driver


class Staging:
    """It keeps the last call's inputs, so that a source can be run once on values that are not the timed ones."""

    def __init__(self, driver: Driver, size: int, ballast_bytes: int) -> None:
        self.size, self._driver, self._ballast_bytes = size, driver, ballast_bytes
        self._memory = driver.allocate_private(ballast_bytes + 2 * size)
        self._old = self._memory.address + ballast_bytes
        self._new = self._old + size
        self._has_old = False

    def show_old_inputs(self, buffer: int) -> None:
        self._driver.copy(self._new, buffer, self.size)
        if self._has_old:
            self._driver.copy(buffer, self._old, self.size)

    def show_new_inputs(self, buffer: int, displacements: int) -> None:
        """The host gets ahead of the GPU while the caches are displaced."""
        self._driver.copy(buffer, self._new, self.size)
        self._old, self._new, self._has_old = self._new, self._old, True
        for _ in range(displacements):
            self._driver.fill(self._memory.address, self._ballast_bytes)

    def close(self) -> None:
        self._driver.release(self._memory)
