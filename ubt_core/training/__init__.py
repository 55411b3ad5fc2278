"""Unbiased Teacher, written once for every detector."""
