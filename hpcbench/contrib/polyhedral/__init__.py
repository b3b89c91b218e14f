"""The polyhedral compilers Polly, Pluto and PPCG. Start with compilers.py. scop.py prepares their input."""
