"""Sending one request to the model's server, and reading its response. Start with exchange.py."""
