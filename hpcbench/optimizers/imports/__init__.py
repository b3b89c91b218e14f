"""Imports: folders and indexes of answers that were written elsewhere. See docs/imports.md.

The launcher reads one with `read_import` in reading.py. In a job, submitting.py hands each answer to the judge.
"""
