"""Studies: evaluate several models on several data sets and tabulate the results."""
