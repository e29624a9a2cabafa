"""Which run starts when, and what a worker does with it."""
