"""Cases: points in factor space, the plans that choose them, and the host arrays they stand for."""
