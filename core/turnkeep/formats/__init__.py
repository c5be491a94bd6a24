"""Other people's message formats, as plain data, to and from `Message`."""
