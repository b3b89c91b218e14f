"""The judge: it holds the hidden inputs and the clock.

A request comes from service/ (HTTP), local.py (a command) or passes.py (stored sources), as an Order. grader.py turns
it into a Grade: it gives the Order and a Bench (cores, sandbox and limits) to one Examiner, then applies credit.py.

    cpu/  gpu/  ranks/     the Examiner of each device
    runner/  aie/          those of suites that keep their own interface, found through interfaces.py
    native/                what runs inside the sandbox, and cannot import hpcbench

An Examiner ends a grade early with a SubmissionError if the source is at fault, and a JudgeError if not: see verdict.py.
"""
