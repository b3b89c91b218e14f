"""Writing a GEAK runner for a kernel (`runner new`), and verifying one (`runner verify`).

Start with new.py. It takes a RunnerRequest (request.py), looks at the files around the kernel (project.py), has
inference/ work out a RunnerRecipe, and writes that into the task with templates/ and a copy of runner_files/.
verify.py checks any runner: its source with static_checks.py, and then each of its modes in the sandbox.
"""
