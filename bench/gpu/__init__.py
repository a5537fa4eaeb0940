"""Checks and times the GPU providers on a machine that has a GPU, from `make gpu-bundle`."""
