"""Finds the same shot, shifted, cropped, mirrored or recoloured, from the cells of two hashes.

All sums are of whole numbers that their floats hold exactly. So no result depends on the processor,
on the BLAS, or on what else is in a batch.
"""
