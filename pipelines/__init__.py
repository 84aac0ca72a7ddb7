"""Whole Beam jobs, and running them."""
