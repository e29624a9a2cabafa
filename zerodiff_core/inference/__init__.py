"""What is done with a stored model: predicting files, and adding classes."""
