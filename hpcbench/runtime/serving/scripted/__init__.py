"""The `scripted` engine, which plays replies from a file for the demo and the tests. It is not a language model.

replies.py reads the file, answers.py puts a reply into each API's form, and server.py serves it.
"""
