"""Where runs take place: this machine, or a Ray cluster."""
