"""Running a composite eagerly as generated code, and recording one by its name."""
