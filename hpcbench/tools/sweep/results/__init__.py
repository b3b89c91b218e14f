"""What sweeps recorded: their CSV files, the summary and the roofline figure."""
