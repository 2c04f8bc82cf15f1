"""How well a model predicts: on held-out rows or on new ones, in all and by subgroup."""
