"""Times the kernels beside their peers. Run `python -m benchmarks --help`."""
