"""Where a Beam pipeline runs."""
