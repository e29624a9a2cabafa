"""Tables as people save them: of samples, of classes, and of predictions."""
