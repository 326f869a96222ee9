"""Legal kernels that differ from the usual ones wherever the contract leaves a choice."""
