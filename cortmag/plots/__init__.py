"""Figures: labelled data in, matplotlib figures out."""
