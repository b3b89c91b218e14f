"""hpcbench's own tool loop. Start with loop.py. Each *_loop.py holds its conversation on one API."""
