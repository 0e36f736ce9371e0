"""Batched image transforms: each draws its parameters, then a pure function applies them."""
