"""The judge's end of the sandboxed processes that run a source or its baseline. Start at worker.py.

factory.py starts them, replies.py validates what they send, and side.py finds their outputs.
"""
