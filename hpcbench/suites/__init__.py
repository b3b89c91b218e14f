"""Other people's benchmark suites, adapted to kernels.

Start with common/interface.py, which says what a format provides. Then:

- adding.py is `suite add`, checking.py is `suite check` and overlap.py is `suite overlap`;
- registry.py finds a format by its name;
- each format has a folder of that name, which exports `adapt` and `check`. No format imports another;
- common/ has what the formats share.
"""
