"""The one append-only log, and its verification."""
