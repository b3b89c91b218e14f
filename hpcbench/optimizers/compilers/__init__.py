"""Compiler setups: optimizers without a model. Each sends the judge a source, as an agent does."""
