"""Finding out, with a few small requests, what a model server does under a setup's conditions.

Start with `check_ready` in readiness.py. It calls traits.py, which takes the other modules' steps in order.
probes.py sends the requests.
"""
