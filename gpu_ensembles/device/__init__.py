"""Choosing a device, launching kernels, and the memory budget."""
