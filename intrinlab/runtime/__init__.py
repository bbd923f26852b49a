"""What happens when a kernel is called: checking arguments, loading code, running threads."""
