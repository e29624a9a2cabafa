"""MLflow's copy of the record, and its pages."""
