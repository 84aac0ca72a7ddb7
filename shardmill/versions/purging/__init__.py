"""Removing rows from published versions, and keeping them out of later ones."""
