"""A sweep's record, in its folder and in S3."""
