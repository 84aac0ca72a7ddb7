"""Boxes and masks in the columns of a table."""
