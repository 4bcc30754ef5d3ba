"""All that talks to OpenCL: devices, their memory, and running a region's kernels."""
