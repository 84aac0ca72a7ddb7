"""A function of the user's: finding it, its digest, and running it in another process."""
