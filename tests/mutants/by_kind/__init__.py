"""Wrong kernels that a model wrote from a list of kinds of fault, without sight of the suites."""
