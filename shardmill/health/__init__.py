"""What is wrong with a dataset as a whole: duplicates, leaks and statistics."""
