"""Times on the CPU, beside peers that also use every core."""
