"""Jobs on a Slurm cluster. Start reading at `scheduler.py`.

`commands.py` runs Slurm's programs, and `squeue.py` reads the queue. `options.py` and `sbatch.py` write a job script.
The rest keeps a run going at a site with strict rules: `run_queue.py` finds a run's stewards and spare jobs,
`own_job.py` requeues the job around this process, and `spares.py` gives an ended job new work.
"""
