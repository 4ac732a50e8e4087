"""Feature extractors and window classifiers."""
