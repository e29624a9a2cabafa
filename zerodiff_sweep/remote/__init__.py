"""What a sweep needs when it leaves one machine: S3, and a Ray cluster."""
