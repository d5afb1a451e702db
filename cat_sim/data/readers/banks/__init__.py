"""Reading and writing banks of item parameters."""
