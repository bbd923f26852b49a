"""The passes for a GPU's instructions, most of which a warp's 32 threads carry out together."""
