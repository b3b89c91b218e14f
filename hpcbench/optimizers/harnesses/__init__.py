"""The programs that drive a model's tool loop."""
