"""Real kernels under QEMU, for experiments that must not touch the host."""
