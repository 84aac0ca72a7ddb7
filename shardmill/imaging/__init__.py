"""Pixels: decoding, fitting and encoding images, and moving boxes and masks with them."""
