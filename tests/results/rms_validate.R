# Prints the figures that test_optimism.py holds.
library(rms)
set.seed(1)
birthwt <- MASS::birthwt
fit <- lrm(low ~ age + lwt + smoke + ht + ui, birthwt, x = TRUE, y = TRUE)
print(unclass(validate(fit, B = 20000))[c("Dxy", "B", "Slope"), c(1, 4)], digits = 8)
fit <- ols(bwt ~ age + lwt + smoke + ht + ui, birthwt, x = TRUE, y = TRUE)
print(unclass(validate(fit, B = 20000))[c("R-square", "MSE"), c(1, 4)], digits = 8)
