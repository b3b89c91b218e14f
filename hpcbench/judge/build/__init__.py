"""Turning a submission's source into the program that a worker loads.

Start with builder.py, which checks what a source asks for and hands it to cpu/ or gpu/. Both run their compiler in the
sandbox through compiling.py. languages.py is the table of languages, compilers.py finds each one's compiler, and
portability.py tells a source that needs another machine from one that is broken. gpu_sandbox/ says what a sandboxed
program needs in order to use a GPU.
"""
