"""The rules of a grade, written once. Every back end follows them, and nothing here imports a back end or torch.

Start reading at backend.py, which declares what a back end is given and must do.

    before a kernel's first grade   cache.py, baseline.py, references.py, edges.py, unusual.py, domain.py
    whether a kernel can be cheated shortcuts.py
    what is called, and when        schedule.py, seeds.py, forms.py
    whether outputs are right       compare.py, exact.py, oracle.py
    from times to a speedup         credit.py, roofline.py
    calls to another process        remote_call.py

A change to what is timed, or how, needs a new protocol name: see core/protocols.py.
"""
