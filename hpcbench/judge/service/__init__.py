"""The judge over HTTP: routes, tokens, the queue, and the rules of an episode."""
