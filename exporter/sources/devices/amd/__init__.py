"""AMD GPUs, from the kernel's files. It needs no ROCm."""
