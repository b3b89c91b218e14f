"""The programs that drive a model's tool loop. Each is a function that takes an AgentTask.

built_in/ has hpcbench's own loop, and parsing/ reads the replies for it. outside.py runs other people's programs.
"""
