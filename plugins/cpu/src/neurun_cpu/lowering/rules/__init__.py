"""For each family of ops: which nodes are compiled, and the kernels that they become."""
