"""ZeroDiff. Equation numbers follow the paper named in docs/method.md."""
