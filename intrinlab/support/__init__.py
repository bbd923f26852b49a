"""What every layer may use, and which knows of none of them."""
