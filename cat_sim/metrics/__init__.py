"""What is measured, with 95% intervals."""
