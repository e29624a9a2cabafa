"""The methods that ZeroDiff is compared with. docs/baselines.md names their sources, and each departure."""
