"""Ways to store an image, measured side by side on the user's own images."""
