"""Training the segmenter, adapting it to a log, and keeping what it made of the photos."""
