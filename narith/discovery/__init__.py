"""From data to a formula: fit a stack of units, snap its weights, and read it off."""
