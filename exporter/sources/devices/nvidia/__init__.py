"""NVIDIA's cards, through NVML or nvidia-smi."""
