"""`il.check`: holds code against its stated meaning, and looks for a small input that parts them."""
