"""The code that runs in a GPU worker's sandbox. Start at worker.py; messages.py lists what it can be asked.

This folder is copied into the sandbox's view. Of the rest of hpcbench it can import only the files that
workers/factory.py copies with it.
"""
