"""Any file or DataFrame as a table of text, and the helpers that read its cells."""
