"""The stages of a trial that belong to no single method."""
