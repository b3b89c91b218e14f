"""The start of each side's buffer, through which the judge's and the worker's streams signal to each other."""

GO, END, SPARE = 0, 4, 8  # the offsets of words. Nothing waits for the last
OPEN = 1  # in GO, it lets a call begin. END holds 0 until the call has ended
TAIL_BYTES = 2**16
TAILS = (4096, 4096 + TAIL_BYTES)  # the offsets of a probe's two copies
CONTROL_BYTES = TAILS[1] + TAIL_BYTES
