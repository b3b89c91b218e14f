"""What runs inside a job. It imports nothing of the launcher: the two share only the files in the run's folder.

    supervisor/   the job's one task on each node, which starts the roles and decides when the job is over
    roles/        the processes that do the work: agent, judge and inference
    serving/      model servers: starting one, and finding out whether it works
    environment/  the modules, container, variables and GPUs with which a command runs

Start with supervisor/supervisor.py. state.py has the files through which all these processes talk.
"""
