# Write term_tests.json: Rscript term_tests.R > term_tests.json. Needs mgcv, lme4, MASS and jsonlite.
suppressMessages({library(mgcv); library(lme4); library(jsonlite)})
data(birthwt, Pima.tr, package = "MASS")
case <- function(data, formula, family, terms, statistic, pvalue) {
  list(data = data, formula = formula, family = family, terms = I(terms), statistic = I(unname(statistic)), pvalue = I(unname(pvalue)))
}
smooths <- function(package, name, formula, family, r_family = family) {
  table <- summary(gam(as.formula(formula), r_family, na.omit(get(name)), method = "REML"))$s.table
  case(c(package, name), formula, family, rownames(table), table[, 3], table[, 4])
}
# The first random effect, by the ratio of restricted likelihoods. For a GLMM, mgcv has those.
variance <- function(name, formula, family, term, with, without) {
  ratio <- max(without - with, 0)
  case(c("lme4", name), formula, family, term, ratio, if (ratio > 1e-6) pchisq(ratio, 1, lower.tail = FALSE) / 2 else 1)
}
by_lmer <- function(formula, data) REMLcrit(lmer(formula, data))
by_gam <- function(formula, family, data) 2 * gam(formula, family, data, method = "REML")$gcv.ubre
cases <- list(
  smooths("datasets", "airquality", "Ozone ~ s(Temp) + s(Wind) + s(Solar.R) + s(Day)", "gaussian"),
  smooths("MASS", "birthwt", "bwt ~ s(age) + s(lwt) + smoke", "gaussian"),
  smooths("MASS", "Pima.tr", "type ~ s(age) + s(bmi) + s(ped) + glu", "binomial"),
  smooths("MASS", "Pima.tr", "npreg ~ s(age) + s(bmi)", "poisson"),
  variance("Dyestuff", "Yield ~ (1 | Batch)", "gaussian", "(1 | Batch)",
           by_lmer(Yield ~ (1 | Batch), Dyestuff), -2 * c(logLik(lm(Yield ~ 1, Dyestuff), REML = TRUE))),
  variance("Dyestuff2", "Yield ~ (1 | Batch)", "gaussian", "(1 | Batch)",
           by_lmer(Yield ~ (1 | Batch), Dyestuff2), -2 * c(logLik(lm(Yield ~ 1, Dyestuff2), REML = TRUE))),
  variance("Pastes", "strength ~ (1 | batch) + (1 | sample)", "gaussian", "(1 | batch)",
           by_lmer(strength ~ (1 | batch) + (1 | sample), Pastes), by_lmer(strength ~ (1 | sample), Pastes)),
  variance("sleepstudy", "Reaction ~ Days + (Days || Subject)", "gaussian", "(0 + Days | Subject)",
           by_lmer(Reaction ~ Days + (Days || Subject), sleepstudy), by_lmer(Reaction ~ Days + (1 | Subject), sleepstudy)),
  variance("cbpp", "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", "binomial", "(1 | herd)",
           by_gam(cbind(incidence, size - incidence) ~ period + s(herd, bs = "re"), binomial, cbpp),
           by_gam(cbind(incidence, size - incidence) ~ period, binomial, cbpp)))
cat("[\n", paste(sapply(cases, toJSON, auto_unbox = TRUE, digits = I(7)), collapse = ",\n"), "\n]\n", sep = "")
