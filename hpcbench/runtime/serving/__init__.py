"""Model servers: how each engine starts, whether it works, and who shares it."""
