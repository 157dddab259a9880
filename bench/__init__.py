"""Runs a workload on Lakemill and on its peers in turn, checks that the answers agree, and prints the ratios."""
