"""A second batch, written from bug reports by someone who had not seen the suites or the cases."""
