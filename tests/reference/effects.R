# Write effects.json: Rscript effects.R > effects.json. Needs MASS, mgcv, pscl, sandwich and jsonlite.
suppressMessages({library(MASS); library(splines); library(mgcv); library(pscl); library(sandwich); library(jsonlite)})
data(sleepstudy, package = "lme4")
tight <- glm.control(1e-13, 100)
Insurance[c("Group", "Age")] <- lapply(Insurance[c("Group", "Age")], factor, ordered = FALSE)
case <- function(package, name, formula, family, ...) list(data = c(package, name), formula = formula, family = family, ...)
fit <- function(name, formula, family) do.call(glm, list(as.formula(formula), family, get(name), control = tight))

# drop1's own F divides by the mean deviance, so the others take anova's, with Pearson's dispersion.
dropped <- function(package, name, formula, family, r_family, test) {
  m <- fit(name, formula, r_family)
  d <- drop1(m, test = test)[-1, ]
  statistic <- d[[4 - is.null(d$AIC)]]; p <- d[[ncol(d)]]
  if (test == "F" && family != "gaussian") {
    each <- sapply(rownames(d), function(x) unlist(anova(update(m, paste(". ~ . -", x)), m, test = "F")[2, 5:6]))
    statistic <- unname(each[1, ]); p <- unname(each[2, ])
  }
  case(package, name, formula, family, terms = I(rownames(d)), df = I(d$Df), statistic = I(statistic), pvalue = I(p),
       aic = if (family %in% c("gaussian", "poisson", "binomial")) I(d$AIC))
}
refitted <- function(package, name, formula, family, full, smaller) {
  statistic <- sapply(smaller, function(m) 2 * c(logLik(full) - logLik(m)))
  df <- sapply(smaller, function(m) attr(logLik(full), "df") - attr(logLik(m), "df"))
  case(package, name, formula, family, terms = names(smaller), df = unname(df), statistic = unname(statistic),
       pvalue = unname(pchisq(statistic, df, lower.tail = FALSE)), aic = unname(sapply(smaller, AIC)))
}
nb <- function(f) glm.nb(f, quine, control = tight)
hu <- function(f) hurdle(f, bioChemists, control = hurdle.control(reltol = 1e-14))
drop1s <- list(
  dropped("MASS", "quine", "Days ~ Eth * Age + Sex + Lrn", "poisson", poisson(), "LRT"),
  dropped("MASS", "birthwt", "low ~ ns(age, 3) + lwt + factor(race) + smoke", "binomial", binomial(), "LRT"),
  dropped("MASS", "Insurance", "Claims ~ factor(District) + Group + Age + offset(log(Holders))", "poisson", poisson(), "LRT"),
  dropped("MASS", "birthwt", "bwt ~ poly(age, 2) + factor(race) * smoke", "gaussian", gaussian(), "F"),
  dropped("MASS", "birthwt", "bwt ~ lwt + factor(race)", "gamma", Gamma("log"), "F"),
  dropped("MASS", "quine", "Days ~ Eth + Age", "quasipoisson", quasipoisson(), "F"),
  refitted("MASS", "quine", "Days ~ Eth + Age", "negbin", nb(Days ~ Eth + Age), list(Eth = nb(Days ~ Age), Age = nb(Days ~ Eth))),
  refitted("pscl", "bioChemists", "art ~ fem + ment | kid5 + ment", "hurdle_poisson", hu(art ~ fem + ment | kid5 + ment),
           list(fem = hu(art ~ ment | kid5 + ment), ment = hu(art ~ fem | kid5 + ment),
                "zero: kid5" = hu(art ~ fem + ment | ment), "zero: ment" = hu(art ~ fem + ment | kid5))))

m <- fit("quine", "Days ~ Eth + Age", poisson())
b <- coef(m)[3:5]
robust <- c(b %*% solve(vcovHC(m, "HC3")[3:5, 3:5], b))

# The other variables are at their median, or their commonest level.
typical <- function(x, as_factor) if (is.numeric(x) && !as_factor) median(x) else x[which.max(table(x)[as.character(x)])]
effect <- function(package, name, formula, family, m, variable, values, ..., by = NULL, covariance = NULL) {
  used <- all.vars(delete.response(terms(m)))
  held <- sapply(used, function(x) typical(get(name)[[x]], x %in% c("race", "District")), simplify = FALSE)
  grid <- expand.grid(modifyList(held, c(setNames(list(values), variable), by)))
  link <- predict(m, grid, se.fit = TRUE, ...)
  se <- c(link$se.fit)
  if (!is.null(covariance)) {
    x <- model.matrix(delete.response(terms(m)), grid, xlev = m$xlevels)
    se <- sqrt(rowSums(x %*% vcovHC(m, covariance) * x))
  }
  q <- if (family %in% c("poisson", "binomial")) qnorm(0.975) else qt(0.975, df.residual(m))
  ends <- sapply(c(0, -q, q), function(k) family(m)$linkinv(c(link$fit) + k * se))
  case(package, name, formula, family, variable = variable, by = names(by), kind = covariance, value = grid[[variable]],
       at = if (length(by)) grid[[names(by)]], ends = unname(ends))
}
plain <- function(package, name, formula, family, r_family, ...) effect(package, name, formula, family, fit(name, formula, r_family), ...)
effects <- list(
  plain("MASS", "birthwt", "low ~ ns(age, 3) + lwt + factor(race) + smoke", "binomial", binomial(), "age", c(14, 20, 31, 45)),
  plain("MASS", "birthwt", "bwt ~ poly(age, 2) + log(lwt) + factor(race)", "gamma", Gamma("log"), "race", 1:3),
  plain("MASS", "birthwt", "bwt ~ age * factor(race) + lwt", "gaussian", gaussian(), "age", c(14, 30), by = list(race = 1:3)),
  plain("MASS", "quine", "Days ~ Eth * Age + Sex + Lrn", "poisson", poisson(), "Age", levels(quine$Age), covariance = "HC3"),
  plain("MASS", "Insurance", "Claims ~ Group + offset(log(Holders))", "poisson", poisson(), "Group", levels(Insurance$Group)),
  effect("MASS", "birthwt", "bwt ~ s(age) + lwt", "gaussian", gam(bwt ~ s(age) + lwt, data = birthwt, method = "REML"), "age", c(14, 20, 31, 45)),
  effect("lme4", "sleepstudy", "Reaction ~ Days + (1 | Subject)", "gaussian",
         gam(Reaction ~ Days + s(Subject, bs = "re"), data = sleepstudy, method = "REML"), "Days", c(0, 4, 9), exclude = "s(Subject)"))

lines <- sapply(list(drop1 = drop1s, effects = effects), function(x) {
  paste(sapply(x, toJSON, auto_unbox = TRUE, digits = I(10), null = "null"), collapse = ",\n")
})
cat("{\n", paste0('"', names(lines), '": [\n', lines, "\n],\n"), '"robust_age": ', format(robust, digits = 10), "\n}\n", sep = "")
