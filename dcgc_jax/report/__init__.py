"""The results of sweeps and benchmarks for people: terminal tables, plots and pages."""
