"""What holds this tree to the last release: a comparison of builds, and datasets that it wrote."""
