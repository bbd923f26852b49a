"""Sorting scores, and finding the best of them."""
