"""An example package that extends Tiebreak without a fork."""
