"""Least-squares fits of the radial models, and their uncertainty."""
