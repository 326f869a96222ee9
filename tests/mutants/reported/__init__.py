"""A second batch of faults from public bug reports, written without sight of the suites.

Each keeps the conditions that its report names. A cause or a threshold that the report does not
give is a guess, and a fault of a related op is carried over to the nearest one of ours.
"""
