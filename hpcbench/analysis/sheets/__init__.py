"""Results as tables for people. A sheet is such a table, before any format; "table" means a run's data.

Start with sheet.py. results.py and claims.py fill sheets, and formats.py writes them as Markdown or LaTeX.
"""
