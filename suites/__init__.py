"""The conformance suites, one file for each concern."""
