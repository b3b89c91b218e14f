"""What every other package shares. It imports none of them, and no large library.

Start with terms.py (the vocabularies), grade.py (what is graded, and the verdict) and setup.py (what is run).

- Records, which are typed and frozen (record.py): grade, setup, settings, wire, sweep, peaks, server_traits.
- Rules that two packages must agree on: pairing, protocols, request_fields, timing_text.
- Reading what users write: files (text), document (YAML), spreadsheets (CSV), units (values), text, cpp.
- Where files lie, and keeping them sound: paths/, files, format, locking, space, caches.
- Errors for users: errors. What other packages add: extensions, open_terms.
"""
