"""Starting a model server on a node.

Start with `start_server` in running.py. commands.py has each engine's command line, and stages.py joins the nodes of
one replica. guard.py and require_key.py keep out whoever lacks the job's key.
"""
