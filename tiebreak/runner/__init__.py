"""Runs cases through a backend and the rules: in the caller's process, or in pytest workers."""
