# Writes expected.json, from this folder: Rscript expected.R
library(MASS)
library(leaps)

cases <- list(
  list("MASS", "cement", "y ~ x1 + x2 + x3 + x4", "gaussian"),
  list("datasets", "mtcars", "mpg ~ factor(cyl) + disp + hp * wt + drat + qsec * am + factor(gear)", "gaussian"),
  list("MASS", "UScrime", "y ~ .", "gaussian"),
  list("MASS", "birthwt", "low ~ (age + lwt + smoke + ui)^2 + factor(race) + ptl + ht + ftv", "binomial"),
  list("MASS", "quine", "Days ~ (Eth + Sex + Age + Lrn)^2", "poisson"),
  list("MASS", "quine", "Days ~ (Eth + Sex + Age + Lrn)^2", "negbin")
)

steps <- list()
for (case in cases) for (direction in c("backward", "forward", "both")) for (criterion in c("aic", "bic")) {
  rows <- get(case[[2]])
  largest <- formula(terms(as.formula(case[[3]]), data = rows))
  start <- if (direction == "forward") update(largest, . ~ 1) else largest
  fit <- if (case[[4]] == "negbin") glm.nb(start, rows) else glm(start, case[[4]], rows)
  k <- if (criterion == "aic") 2 else log(nrow(rows))
  found <- stepAIC(fit, list(lower = ~1, upper = largest), direction = direction, k = k, trace = 0)
  steps[[length(steps) + 1]] <- list(
    package = case[[1]], data = case[[2]], formula = case[[3]], family = case[[4]],
    direction = direction, criterion = criterion,
    terms = I(labels(terms(found))), value = AIC(found, k = k)
  )
}

best <- lapply(
  list(
    list("MASS", "UScrime", "y ~ ."),
    list("MASS", "Boston", "medv ~ ."),
    list("MASS", "Boston", paste(
      "medv ~ . + I(crim^2) + I(zn^2) + I(indus^2) + I(nox^2) + I(rm^2) + I(age^2) + I(dis^2)",
      "+ I(rad^2) + I(tax^2) + I(ptratio^2) + I(black^2) + I(lstat^2) + I(rm * lstat)",
      "+ I(nox * dis) + I(rm * tax) + I(crim * chas) + I(rm * ptratio)"
    ))
  ),
  function(case) {
    found <- summary(regsubsets(as.formula(case[[3]]), get(case[[2]]), nvmax = 30))
    terms <- lapply(seq_along(found$rss), function(size) I(names(which(found$which[size, -1]))))
    list(package = case[[1]], data = case[[2]], formula = case[[3]], terms = terms, rss = found$rss)
  }
)

writeLines(jsonlite::toJSON(list(stepAIC = steps, leaps = best), auto_unbox = TRUE, digits = 12), "expected.json")
