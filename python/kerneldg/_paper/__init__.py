"""Hu et al. (2019): reproducing its experiments, and verifying other implementations of it."""
