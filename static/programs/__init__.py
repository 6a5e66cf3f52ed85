"""Static mode: building a `Program`, running it and saving it."""
