"""What is done with a stored model: predicting, evaluating, adapting, adding classes and exporting."""
