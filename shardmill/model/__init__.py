"""The values that every part shares: rows, annotations, labels, splits, hashes and errors."""
