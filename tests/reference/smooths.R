# Write smooths.json: Rscript smooths.R > smooths.json. Needs mgcv, lme4, glmmTMB, rms, MASS and jsonlite.
suppressMessages({library(mgcv); library(lme4); library(rms); library(jsonlite)})
data(mcycle, quine, Insurance, package = "MASS")
rows <- function(d) 1 + (0:7 * (nrow(d) - 1)) %/% 7

# A basis and its penalty, seen through the curve that they give at a fixed smoothing parameter.
at <- c(-5, 2.4, 10, 21.3, 33, 57.6, 70)
curve <- function(term, knots = NULL) {
  basis <- smoothCon(eval(str2lang(term)), mcycle, list(times = knots), scale.penalty = FALSE)[[1]]
  beta <- solve(crossprod(basis$X) + 20 * basis$S[[1]], crossprod(basis$X, mcycle$accel))
  if (length(knots)) term <- sub("\\)$", sprintf(", knots = %s)", deparse(knots)), term)
  list(term = term, curve = drop(PredictMat(basis, data.frame(times = at)) %*% beta))
}
bases <- list(curve("s(times)"), curve("s(times, k = 3)"), curve("s(times, k = 60)"),
              curve("s(times, bs = 'cr')"), curve("s(times, bs = 'cr', k = 4)", c(5, 15, 30, 50)),
              curve("s(times, bs = 'cc', k = 12)"), curve("s(times, bs = 'cc')", c(0, 60)))

splines <- lapply(list(list("mcycle", "times", 3), list("mcycle", "times", 7), list("trees", "Girth", 4),
                       list("quine", "Days", 5), list("faithful", "waiting", c(50, 60, 80, 90))), function(x) {
  d <- get(x[[1]])
  list(data = x[[1]], term = sprintf("rcs(%s, %s)", x[[2]], deparse(x[[3]])),
       rows = unname(unclass(rcs(d[[x[[2]]]], x[[3]]))[rows(d), ]))
})

fit <- function(package, name, formula, family, r_family = family, r_formula = formula) {
  d <- na.omit(get(name))
  m <- gam(as.formula(r_formula), r_family, d, method = "REML")
  link <- predict(m, se.fit = TRUE)
  list(data = c(package, name), formula = formula, family = family, df = sum(m$edf),
       charged = sum(m$edf2), spread = sd(fitted(m)), means = unname(fitted(m)[rows(d)]),
       se = as.vector(link$se.fit[rows(d)]))
}
grouseticks$BROOD <- factor(grouseticks$BROOD)
fits <- list(
  fit("datasets", "airquality", "Ozone ~ s(Temp) + s(Wind) + s(Day, bs = 'cc', k = 6)", "gamma", Gamma("log")),
  fit("datasets", "airquality", "Ozone ~ s(Temp, by = Wind) + s(Solar.R, k = 5)", "gaussian"),
  fit("datasets", "airquality", "Ozone ~ s(Temp) + s(Wind)", "negbin", nb()),
  fit("datasets", "airquality", "Ozone ~ s(Temp) + s(Wind)", "tweedie(log, power=1.5)", Tweedie(1.5, "log")),
  fit("datasets", "trees", "Volume ~ s(Girth) + Height", "gamma(inverse)", Gamma()),
  fit("lme4", "cbpp", "cbind(incidence, size - incidence) ~ factor(period) + s(herd, bs = 're')", "binomial"),
  fit("lme4", "cbpp", "cbind(incidence, size - incidence) ~ s(herd, bs = 're')", "binomial(probit)", binomial("probit")),
  fit("MASS", "Insurance", "Claims ~ Group + (1 | District) + (1 | Age) + offset(log(Holders))", "poisson",
      r_formula = "Claims ~ Group + s(District, bs = 're') + s(Age, bs = 're') + offset(log(Holders))"),
  fit("lme4", "grouseticks", "TICKS ~ cHEIGHT + (1 | LOCATION/BROOD)", "poisson",
      r_formula = "TICKS ~ cHEIGHT + s(LOCATION, bs = 're') + s(BROOD, bs = 're')"),
  fit("lme4", "grouseticks", "TICKS ~ factor(YEAR) + s(LOCATION, bs = 're')", "negbin", nb()))

mixed <- function(name, formula) {
  m <- lmer(as.formula(formula), get(name), control = lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10)))
  list(data = name, formula = formula, sd = sort(head(as.data.frame(VarCorr(m))$sdcor, -1)), sigma = sigma(m),
       effects = sort(unname(unlist(ranef(m)))), params = unname(fixef(m)), bse = unname(sqrt(diag(as.matrix(vcov(m))))))
}
lmers <- list(mixed("sleepstudy", "Reaction ~ Days + (1 | Subject)"), mixed("sleepstudy", "Reaction ~ Days + (Days || Subject)"),
              mixed("Penicillin", "diameter ~ (1 | plate) + (1 | sample)"), mixed("Pastes", "strength ~ (1 | batch/cask)"),
              mixed("Dyestuff2", "Yield ~ (1 | Batch)"))

# Several linear predictors. `means` is the mean, or the first level's probability.
several <- function(data, candidate, means, df = NULL, sd = NULL) {
  Filter(length, list(data = data, candidate = candidate, df = df, sd = sd, spread = sd(means),
                      means = as.vector(means[rows(data.frame(means))])))
}
air <- transform(na.omit(airquality), share = Ozone / 200, grade = findInterval(Ozone, c(20, 50)))
first <- function(m) predict(m, type = "response")[, 1]
joint <- list(
  with(list(m = gam(share ~ Temp + s(Wind), betar(), air, method = "REML")),
       several(c("datasets", "airquality"), list(formula = "I(Ozone / 200) ~ Temp + s(Wind)", family = "beta"), fitted(m), sum(m$edf))),
  with(list(m = gam(list(grade ~ s(Temp), ~ s(Temp)), multinom(2), air)),
       several(c("datasets", "airquality"), list(formula = "cut(Ozone, c(0, 19, 49, 200)) ~ s(Temp)", family = "multinomial"), first(m), sum(m$edf))),
  with(list(m = gam(list(accel ~ s(times, k = 20), ~ s(times)), gaulss(b = 0), mcycle)),
       several(c("MASS", "mcycle"), list(formula = "accel ~ s(times, k = 20)", dispersion = "~ s(times)"), first(m), sum(m$edf) - 1)),
  with(list(m = glmmTMB::glmmTMB(TICKS ~ cHEIGHT + (1 | LOCATION), grouseticks, poisson, ~ cHEIGHT, REML = TRUE)),
       several(c("lme4", "grouseticks"), list(formula = "TICKS ~ cHEIGHT + (1 | LOCATION)", family = "zi_poisson"), fitted(m), sd = sqrt(VarCorr(m)$cond[[1]][1]))))

parts <- list(bases = bases, rcs = splines, gam = fits, lmer = lmers, joint = joint)
lines <- sapply(parts, function(x) paste(sapply(x, toJSON, auto_unbox = TRUE, digits = I(9)), collapse = ",\n"))
cat("{\n", paste0('"', names(parts), '": [\n', lines, "\n]", collapse = ",\n"), "\n}\n", sep = "")
