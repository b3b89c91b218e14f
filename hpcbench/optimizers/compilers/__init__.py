"""Compiler setups: optimizers without a model. Each sends the judge a source, as an agent does.

base.py says what a Compiler is, and gcc.py has the simplest. interface.py lists all that another may build on.
"""
