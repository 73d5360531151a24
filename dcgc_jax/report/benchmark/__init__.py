"""Benchmark results for people: leaderboards on the terminal, as files and as a page."""
