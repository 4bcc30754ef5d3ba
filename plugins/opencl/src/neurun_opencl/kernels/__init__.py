"""One generator for each family of kernels. They know views, and nothing of graphs."""
