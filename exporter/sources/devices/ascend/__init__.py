"""Huawei Ascend NPUs, from npu-smi."""
