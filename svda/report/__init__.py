"""Stage 8: from an experiment's scores to results.tsv, a table, plots and one HTML page."""
