"""Runs the suites: in the caller's process, or in pytest workers."""
