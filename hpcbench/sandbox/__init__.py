"""Confining untrusted programs, with Landlock or bubblewrap, and seccomp. There are two kinds of confinement.

A submission, or its compiler, may do very little, and runs only during the turns that the judge gives it. Start with
sandbox.py. policy.py says what such a program may use, and process.py gives it its turns. Its trusted parent process,
the monitor (native/monitor.c), confines it, freezes it and holds the clock.

An agent's shell may do almost anything inside its own folder. Start with jail.py. Its trusted parent process is the
jailer (native/jailer.c).
"""
