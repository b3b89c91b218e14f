"""The start of each side's buffer, through which the judge's and the worker's streams signal to each other."""

# The offsets of three words.
GO = 0  # the judge writes OPEN here to let a call begin
END = 4  # it holds 0 until the call has ended
SPARE = 8  # nothing waits for it
OPEN = 1
TAIL_BYTES = 2**16
TAILS = (4096, 4096 + TAIL_BYTES)  # the offsets of a probe's two copies of the outputs' ends
CONTROL_BYTES = TAILS[1] + TAIL_BYTES
