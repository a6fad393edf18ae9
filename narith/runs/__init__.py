"""Find the stored run for a recipe or a study, or make it."""
