"""8-bit matrix products and convolutions, and requantization."""
