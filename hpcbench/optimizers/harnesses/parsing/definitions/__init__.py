"""Splitting source code into its top-level definitions, each with the names that it defines and needs.

This is a rough reading, which must also take code that does not build. The compiler has the last word.
"""
