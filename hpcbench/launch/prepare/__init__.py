"""Getting a site ready, outside any run: `init`, `prepare`, `doctor` and `serve`."""
