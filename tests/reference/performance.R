# Writes performance.json: Rscript performance.R
library(pROC)
library(rms)
fit <- glm(type ~ glu + bmi + npreg, binomial, MASS::Pima.tr)
coarse <- glm(type ~ I(npreg > 2) + I(bmi > 30), binomial, MASS::Pima.tr) # many ties
test <- MASS::Pima.te
y <- as.numeric(test$type == "Yes")
answers <- function(fit) {
  lp <- predict(fit, test)
  area <- ci.auc(roc(y, round(lp, 10), direction = "<", quiet = TRUE), method = "delong")
  line <- glm(y ~ lp, binomial, control = list(epsilon = 1e-14))
  se <- sqrt(sandwich::vcovCL(line, type = "HC0")[2, 2])
  list(
    auc_lower = area[1], auc = area[2], auc_upper = area[3],
    brier = val.prob(logit = lp, y = y, pl = FALSE)[["Brier"]],
    calibration_intercept = coef(glm(y ~ offset(lp), binomial, control = list(epsilon = 1e-14)))[[1]],
    calibration_slope = coef(line)[[2]],
    calibration_slope_upper = coef(line)[[2]] + qt(0.975, length(y) - 1) * se
  )
}
cases <- list("type ~ glu + bmi + npreg" = answers(fit), "type ~ I(npreg > 2) + I(bmi > 30)" = answers(coarse))
writeLines(jsonlite::toJSON(cases, auto_unbox = TRUE, digits = 12, pretty = TRUE), "performance.json")
