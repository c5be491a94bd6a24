"""Large tool outputs, kept whole in a folder or a bucket and linked from the log."""
