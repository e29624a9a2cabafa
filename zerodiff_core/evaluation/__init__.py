"""The protocol: validation, model selection, scores, comparisons and probes."""
