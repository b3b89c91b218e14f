"""A grade's memory on the GPU, which the judge owns. Start at arena.py; layout.py says where each argument lies."""
