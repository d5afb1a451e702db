"""The response models, each in a file that holds all of its formulas."""
