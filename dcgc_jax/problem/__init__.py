"""What is predicted, the target, and about what, the rows."""
