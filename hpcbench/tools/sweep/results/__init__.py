"""What sweeps recorded: their CSV files (rows.py), the summary, the roofline figure, and TileBench's form of them."""
