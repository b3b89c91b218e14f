"""The back end that grades through a suite's own runner script, and checks from outside what the runner says.

backend.py                  one grade. Start reading here
spec.py, geak.py            how a task is run, and GEAK's contract with its runners
copies.py, software.py      a fresh copy of a task in the sandbox, and the software that it is given
evidence.py, credit.py      whether a step can be believed and what times it gave; the speedup from those times
probing.py, replay.py       extra, untimed calls that show whether an answer replays a stored result
wrapping.py, native/        what runs inside the sandbox for those checks
"""
