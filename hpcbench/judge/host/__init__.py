"""This machine: its cores, GPUs and software, and the locks that give them to one timing at a time.

Start with context.py: a GradeContext is what every step of a grade is handed. It holds a lane (lanes.py: the cores that
time a grade, with a GPU from gpus.py) and the toolkit (toolkit.py: the sandbox, and the judge's own programs, whose
sources are in native/). guests.py runs a suite's Python in that sandbox. vendors/ reads what AMD's and NVIDIA's
software says of itself. Nothing here knows how a source is built or graded.
"""
