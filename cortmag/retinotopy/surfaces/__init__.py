"""Cortical area by eccentricity, measured on surface meshes."""
