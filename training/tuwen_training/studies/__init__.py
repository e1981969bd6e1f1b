"""The papers' experiments, as `tuwen reproduce` runs them."""
