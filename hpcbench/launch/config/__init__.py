"""Reading what the user wrote: settings, systems, experiments and prompt templates.

`layers.py` reads one source of settings, and `site.py` stacks the sources in their order of precedence.
`experiments.py` reads an entry of setups.yaml, and `matrix.py` expands it into setups and pairs.
"""
