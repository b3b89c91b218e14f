"""Building C, C++ and Fortran with gcc or clang. Start with build.py."""
