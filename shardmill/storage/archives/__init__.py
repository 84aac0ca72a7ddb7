"""Zip and tar files as folders that can be read, but not written.

`location` is that view. It finds members in an `index`, which `zips` or `tars` fills once on each
machine, and which `opened` keeps for as long as some process uses it.
"""
