"""Generated cohorts for the demo and the tests. Results on them are never evidence of accuracy."""
