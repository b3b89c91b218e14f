"""The steps of a grade, which server.py puts together. Start at rounds.py.

session.py holds what stays ready on a GPU between grades, and prepared.py what is worked out once for a kernel.
"""
