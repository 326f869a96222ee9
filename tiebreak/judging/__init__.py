"""Takes one case through a backend and the rules, to its verdict."""
