"""Running a graph on arrays. Internal: nothing here is public."""
