"""Products of values with few bits, one bit plane at a time."""
