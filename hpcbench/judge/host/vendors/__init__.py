"""What AMD's and NVIDIA's drivers and installations say of themselves. ../gpus.py is the main caller."""
