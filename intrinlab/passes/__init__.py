"""The passes, one to a file. Each takes valid IR and returns valid IR; `pipeline` orders them."""
