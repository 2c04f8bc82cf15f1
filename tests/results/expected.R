# Writes expected.json: Rscript expected.R
library(MASS)
library(sandwich)
tight <- glm.control(epsilon = 1e-14, maxit = 200)
birthwt$cluster <- birthwt$age
Insurance$cluster <- rep(1:8, 8)
quine$cluster <- seq_len(nrow(quine)) %% 12
esoph$cluster <- as.integer(esoph$agegp)
esoph$age <- c(25, 35, 45, 55, 65, 75)[esoph$agegp]
esoph$dose <- as.integer(esoph$alcgp)
sets <- list(
  birthwt = birthwt[c("low", "bwt", "age", "lwt", "race", "smoke", "cluster")],
  insurance = transform(Insurance, Age = as.integer(Age), Group = as.integer(Group),
                        District = as.integer(District)),
  quine = quine[c("Days", "Eth", "Age", "Lrn", "cluster")],
  esoph = esoph[c("ncases", "ncontrols", "age", "dose", "cluster")]
)

# Fox and Monette's det(R11) det(R22) / det(R), from the coefficients' correlations.
gvif <- function(fit) {
  r <- cov2cor(vcov(fit)[-1, -1])
  term <- attr(model.matrix(fit), "assign")[-1]
  sapply(unique(term), function(j) {
    det(r[term == j, term == j, drop = FALSE]) * det(r[term != j, term != j, drop = FALSE]) / det(r)
  })
}

# CR2 of the last weighted least-squares step. On a glm itself, vcovCL applies the adjustment to
# the weighted residuals, which is the same only where the working weights are equal.
cr2 <- function(fit, cluster) {
  root <- sqrt(weights(fit, "working"))
  step <- lm(I(root * residuals(fit, "working")) ~ 0 + I(root * model.matrix(fit)))
  unname(vcovCL(step, cluster, type = "HC2"))
}

case <- function(set, left, rights, family, r_family, test, weights = NULL) {
  data <- sets[[set]]
  data$w <- if (is.null(weights)) 1 else data[[weights]]
  formulas <- paste(left, "~", rights)
  fits <- lapply(formulas, function(f) {
    if (is.null(r_family)) glm.nb(as.formula(f), data, control = glm.control(1e-12, 200))
    else glm(as.formula(f), r_family, data, weights = w, control = tight)
  })
  fit <- fits[[3]]
  tests <- do.call(anova, c(fits, test = test))
  link <- predict(fit, se.fit = TRUE)
  statistic <- if (is.null(r_family)) "LR stat." else if (test == "F") "F" else "Deviance"
  list(
    set = set, formulas = formulas, family = family, weights = weights,
    test = if (test == "F") "F" else "LR",
    statistic = tests[-1, statistic], pvalue = tests[-1, ncol(tests)],
    deviance = sapply(fits, deviance),
    names = names(coef(fit)), table = unname(coef(summary(fit))),
    nonrobust = unname(vcov(fit)),
    HC0 = unname(vcovHC(fit, "HC0")), HC1 = unname(vcovHC(fit, "HC1")),
    HC3 = unname(vcovHC(fit, "HC3")), cluster = unname(vcovCL(fit, data$cluster)),
    CR2 = cr2(fit, data$cluster),
    leverage = unname(head(hatvalues(fit), 8)), cook = unname(head(cooks.distance(fit), 8)),
    vif = gvif(fit), eta = unname(head(link$fit, 8)), eta_se = unname(head(link$se.fit, 8))
  )
}

births <- c("1", "lwt", "lwt + factor(race) + smoke")
days <- c("Eth", "Eth + Age", "Eth + Age + Lrn")
claims <- paste(c("1", "Age", "Age + Group + factor(District)"), "+ offset(log(Holders))")
cancers <- c("1", "age", "age + dose")
cases <- list(
  gaussian = case("birthwt", "bwt", births, "gaussian", gaussian(), "F"),
  weighted = case("birthwt", "bwt", births, "gaussian", gaussian(), "F", "age"),
  gamma = case("birthwt", "bwt", births, "gamma", Gamma("log"), "F"),
  inverse_gaussian = case("birthwt", "bwt", births, "inverse_gaussian",
                          inverse.gaussian("log"), "F"),
  logit = case("birthwt", "low", births, "binomial", binomial(), "Chisq"),
  probit = case("birthwt", "low", births, "binomial(probit)", binomial("probit"), "Chisq"),
  trials = case("esoph", "cbind(ncases, ncontrols)", cancers, "binomial", binomial(), "Chisq"),
  quasibinomial = case("esoph", "cbind(ncases, ncontrols)", cancers, "quasibinomial",
                       quasibinomial(), "F"),
  poisson = case("insurance", "Claims", claims, "poisson", poisson(), "Chisq"),
  quasipoisson = case("quine", "Days", days, "quasipoisson", quasipoisson(), "F"),
  tweedie = case("quine", "Days", days, "tweedie(power=1.5)", statmod::tweedie(1.5, 0), "F"),
  negbin = case("quine", "Days", days, "negbin", NULL, "Chisq")
)
writeLines(jsonlite::toJSON(cases, digits = 10, auto_unbox = TRUE, null = "null"), "expected.json")
