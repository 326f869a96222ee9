"""Backends move bytes and make calls. They never judge."""
