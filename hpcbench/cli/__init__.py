"""The commands. Each parses its arguments, calls one function of another package, and prints the result.

main.py lists the modules that hold commands. The *_options.py files declare shared options, and the *_view.py files
print results for people. A command imports what it calls inside its body, so that `--help` and `status` start quickly.
"""
