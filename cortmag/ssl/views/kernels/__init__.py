"""The CPU path: numba kernels that finish one view at a time while it sits in cache.

They are serial and release the GIL. Numba's own threads would abort forked DataLoader workers.
"""
