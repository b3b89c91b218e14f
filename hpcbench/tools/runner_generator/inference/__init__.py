"""Working out what a runner must know from a kernel's sources and the user's flags. Nothing is compiled or run.

Start with recipe.py, which calls the rest: signatures.py for the function, arguments.py for what to pass it,
geometry.py for its launch, shapes.py for the cases, and bench_program.py for a project that builds a ./bench.
"""
