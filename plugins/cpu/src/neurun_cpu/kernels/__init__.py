"""One generator for each family of kernels. They know views of memory, and nothing of graphs."""
