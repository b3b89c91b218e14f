"""What runs in a GPU worker. It is copied into the sandbox's view, and can import no other part of hpcbench."""
