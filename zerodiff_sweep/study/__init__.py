"""What a sweep is asked to do: the study's file, its options, and the search."""
