"""Building a source's torch extensions before its grade, so that no GPU waits for a compiler. Start at cache.py."""
