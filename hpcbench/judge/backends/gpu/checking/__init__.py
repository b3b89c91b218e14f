"""Drawing inputs and checking outputs, both on the GPU. Start at checker.py.

task_checker.py is the checker for a torch suite's task, and compare.py holds the rule that both apply.
recheck.py asks NumPy before a source is called wrong.
"""
