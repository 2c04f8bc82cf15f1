"""Whatever turns row counts into fitted predictors: a GLM, subsets, paths and searches."""
