"""What an optimizer is told about a kernel.

Start with describe.py. signatures.py writes the signature and the starting source, from the stubs in templates/.
"""
