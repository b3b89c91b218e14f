"""What the formats whose tasks bring a runner have in common: AITER's and GEAK's.

drafting.py copies a task's folder into a kernel. checking.py grades its initial source, and then the wrong answers that
mutants.py makes of that.
"""
