"""A folder of images as a source."""
