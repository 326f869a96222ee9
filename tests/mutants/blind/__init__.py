"""A second batch, written from bug reports by a model that had not seen the suites or the cases."""
