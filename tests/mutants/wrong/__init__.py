"""Kernels with one fault each, in a module for each kind of fault."""
