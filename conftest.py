"""Makes plain `pytest` in a checkout run the suites, even with plugin autoload off."""

pytest_plugins = ["tiebreak.plugin"]
