"""Writes lowered IR as C11."""
