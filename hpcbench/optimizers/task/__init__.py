"""What an optimizer is given for one episode.

Start with task.py. A Task reaches the judge through judge_client.py, which retries through failover.py, and is held
to budget.py. A model also has a workspace.py, and the tools.py that it may call.
"""
