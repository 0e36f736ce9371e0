"""Run folders, sweeps, results and statistics."""
