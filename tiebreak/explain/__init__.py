"""Turns many failing cases into few findings, each with its smallest input and a script."""
