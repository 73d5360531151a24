"""The harness under the sweep and the benchmark: plan, checkpoints, results and progress."""
