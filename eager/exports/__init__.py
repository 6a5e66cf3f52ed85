"""The tensor functions as users call them: by name, under `linalg`, and as methods."""
