"""Making the request that the server gets out of the one that the harness sent. Start with shaper.py."""
