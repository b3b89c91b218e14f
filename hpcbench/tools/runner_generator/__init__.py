"""Writing a GEAK runner for a kernel, and verifying one."""
