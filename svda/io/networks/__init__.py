"""Pretrained networks: where to find one, and how to run it."""
