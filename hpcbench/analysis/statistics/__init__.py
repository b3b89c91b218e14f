"""From answers to claims: pairs, their tests, summaries and power."""
