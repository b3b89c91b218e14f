"""Reading a model's text: the source in its code blocks (code_block.py), and tool calls left in it (text_calls.py)."""
