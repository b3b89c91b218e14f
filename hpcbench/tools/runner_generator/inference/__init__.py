"""Working out what a runner must know from a kernel's sources and the user's flags. Nothing is compiled or run.

Start with recipe.py, which calls the rest: signatures.py for the function, arguments.py for what to pass it,
geometry.py for its launch, cases.py and shapes.py for its sizes, and bench_program.py for a project with a ./bench.
"""
