"""GGUF's block formats, in which language models keep their weights, and their product."""
