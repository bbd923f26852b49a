"""`il.check`: holds code against its stated meaning, and finds a small input that parts them."""
