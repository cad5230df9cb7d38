"""`score` from k-bit messages and nothing else. docs/messages-only.md gives the method.

Devices import plan.py, encoder.py and query.py, so this file imports nothing.
"""
