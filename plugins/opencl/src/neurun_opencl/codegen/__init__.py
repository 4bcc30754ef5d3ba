"""The vocabulary that kernel generators write OpenCL C in."""
