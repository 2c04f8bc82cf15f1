# Writes glmnet_paths.json: run `Rscript glmnet_paths.R` in this folder.
library(glmnet)
glmnet.control(epsnr = 1e-14, mxitnr = 1000)

case <- function(package, name, formula, family, l1_ratio, alphas, r_family = family,
                 weights = NULL, exposure = NULL, rows = NULL, keep = NULL) {
  d <- get(data(list = name, package = package))
  if (!is.null(rows)) d <- d[seq_len(rows), ]
  frame <- model.frame(as.formula(formula), d)
  x <- model.matrix(as.formula(formula), frame)
  intercept <- colnames(x)[1] == "(Intercept)"
  if (intercept) x <- x[, -1]
  y <- model.response(frame)
  n <- length(y)
  w <- if (is.null(weights)) rep(1, n) else d[[weights]]
  offset <- if (is.null(exposure)) NULL else log(d[[exposure]])
  # glmnet scales penalty.factor to a mean of 1, which multiplying lambda by its mean undoes.
  factor <- 1 - colnames(x) %in% unlist(lapply(keep, function(k) grep(k, colnames(x), value = TRUE)))

  # glmnet divides a Gaussian response by its standard deviation s, and so its ridge part too.
  fit <- function(i, alpha) {
    s <- 1
    if (identical(r_family, "gaussian")) {
      centre <- if (intercept) weighted.mean(y[i], w[i]) else 0
      s <- sqrt(weighted.mean((y[i] - centre)^2, w[i]))
    }
    total <- l1_ratio + (1 - l1_ratio) * s
    as.vector(coef(glmnet(
      x[i, ], y[i], r_family, w[i], offset[i], alpha = l1_ratio / total,
      lambda = alpha * total * mean(factor) * c(8, 4, 2, 1), penalty.factor = factor,
      intercept = intercept, thresh = 1e-22, maxit = 1e8
    ))[, 4])
  }
  glm_family <- if (is.character(r_family)) get(r_family)() else r_family
  fold <- (seq_len(n) - 1) %% 5
  cv <- sapply(alphas, function(alpha) {
    eta <- if (is.null(offset)) numeric(n) else offset
    for (k in 0:4) eta[fold == k] <- eta[fold == k] + cbind(1, x[fold == k, ]) %*% fit(fold != k, alpha)
    weighted.mean((y - glm_family$linkinv(eta))^2, w)
  })
  top <- glmnet(x, y, r_family, w, offset, intercept = intercept, penalty.factor = factor, thresh = 1e-22)
  top <- top$lambda[1:2] / mean(factor)
  list(
    data = c(package, name), rows = n, formula = formula, family = family, l1_ratio = l1_ratio,
    alphas = alphas, var_weights = weights, exposure = exposure, keep = as.list(keep), cv_mse = cv, lasso_grid = top,
    columns = c("Intercept", colnames(x)), coefficients = t(sapply(alphas, fit, i = seq_len(n)))
  )
}

boston <- "medv ~ crim + zn + indus + chas + nox + rm + age + dis + rad + tax + ptratio + lstat"
wide <- "medv ~ (crim + indus + nox + rm + age + dis + ptratio + lstat)^2"
births <- "low ~ age + lwt + smoke + ptl + ht + ui + ftv"
days <- "Days ~ Eth + Sex + Age + Lrn"
cases <- list(
  gaussian_lasso = case("MASS", "Boston", boston, "gaussian", 1, c(2, 0.3, 0.01)),
  gaussian_ridge = case("MASS", "Boston", boston, "gaussian", 0, c(5, 0.3, 0.01)),
  weighted_net = case("MASS", "Boston", boston, "gaussian", 0.4, c(2, 0.3, 0.01), weights = "black"),
  no_intercept = case("MASS", "Boston", "medv ~ 0 + crim + rm + dis + lstat", "gaussian", 1, c(5, 0.1)),
  wide_lasso = case("MASS", "Boston", wide, "gaussian", 1, c(2, 0.5, 0.2), rows = 25),
  wide_ridge = case("MASS", "Boston", wide, "gaussian", 0, c(5, 0.1), rows = 25),
  wide_net = case("MASS", "Boston", wide, "gaussian", 0.05, c(2, 0.1), rows = 20),
  binomial_lasso = case("MASS", "birthwt", births, "binomial", 1, c(0.06, 0.02, 0.001)),
  binomial_ridge = case("MASS", "birthwt", births, "binomial", 0, c(1, 0.01)),
  probit_net = case("MASS", "birthwt", births, "binomial(probit)", 0.5, c(0.1, 0.01), binomial("probit")),
  poisson_lasso = case("MASS", "quine", days, "poisson", 1, c(3, 1, 0.05)),
  poisson_exposure = case("MASS", "birthwt", "ftv ~ lwt + smoke + ptl + ht + ui", "poisson", 0.5,
                          c(0.08, 0.01), exposure = "age"),
  negbin_lasso = case("MASS", "quine", days, "negbin(alpha=0.5)", 1, c(0.2, 0.02), MASS::negative.binomial(2)),
  gamma_net = case("MASS", "Boston", boston, "gamma", 0.5, c(0.1, 0.005), Gamma("log")),
  kept_lasso = case("MASS", "Boston", boston, "gaussian", 1, c(1, 0.1), keep = c("rm", "tax")),
  kept_ridge = case("MASS", "Boston", boston, "gaussian", 0, c(5, 0.1), weights = "black", keep = "lstat"),
  kept_factor = case("MASS", "quine", days, "poisson", 0.5, c(3, 0.5), keep = "Age")
)
jsonlite::write_json(cases, "glmnet_paths.json", auto_unbox = TRUE, digits = I(12), null = "null")
