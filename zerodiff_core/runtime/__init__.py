"""What every stage runs on: hardware, the stage cache, keys and atomic files."""
