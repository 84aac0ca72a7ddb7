"""Listing files, and finding those that a manifest names."""
