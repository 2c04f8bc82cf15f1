# Writes model_matrices.json. Run it from this folder: Rscript model_matrices.R
# Each matrix is R's on the training rows, stacked on R's for new rows that reach beyond them.
# A column that several matrices share is stored once.
library(splines)
set.seed(7)
make <- function(n, x) data.frame(
  y = round(rexp(n) + 0.1, 2), x = x, z = round(rnorm(n), 2), w = round(runif(n, 1, 5), 1),
  k = rep_len(c(4L, 6L, 8L, 6L, 10L), n), g = rep_len(c("a", "b", "c"), n),
  h = rep_len(c("u", "u", "u", "v", "v", "v"), n), flag = rep_len(c(TRUE, FALSE, FALSE, TRUE), n),
  size = factor(rep_len(c("s", "m", "m", "l", "s", "l", "m"), n), c("s", "m", "l"), ordered = TRUE),
  tied = pmax(round(x) - 4, 0), Sepal.Length = round(runif(n, 4, 8), 1),
  "a b" = round(rnorm(n), 1), class = round(rnorm(n), 1), C = round(rnorm(n), 1),
  check.names = FALSE
)
train <- make(36, round(runif(36, 1, 9), 2))
new <- make(6, c(0.2, 0.9, 3.3, 5, 9.5, 14))

spans <- trimws(strsplit(r"(
y ~ 1
y ~ x
y ~ x + z + w
y ~ x - 1
y ~ x + 0
y ~ 0 + x + g
y ~ -1 + g + h
y ~ x + -1
y ~ 0 + x + 1
y ~ x - 1 - 0
y ~ z + (x - 1)
y ~ -z + x + w
y ~ x + x + g
y ~ g
y ~ flag
y ~ 0 + flag + g
y ~ size
y ~ size * x
y ~ g:h
y ~ g * h
y ~ g * h - 1
y ~ g * h - g
y ~ g * h - g:h
y ~ g + g:h
y ~ g * h * x
y ~ x:z
y ~ x:g
y ~ x + x:g
y ~ 0 + x:g
y ~ x * z * w - x:z:w
y ~ x * flag
y ~ (x + z):(g + w)
y ~ (x + z) * g
y ~ g / x
y ~ g / h
y ~ g / h / x
y ~ (g + h) / x
y ~ g / (x + z)
y ~ g + x %in% g
y ~ h %in% g
y ~ (x + z) %in% (g + h)
y ~ w * x %in% g
y ~ x^2
y ~ (x + z + g)^2
y ~ (x + z + w + h)^3
y ~ (x + z + w)**2 - x:w
y ~ (x * z + w)^2
y ~ .
y ~ . - g - `a b`
y ~ . + I(x^2)
log(y) ~ . - size + x:z
y ~ (. - k - g - h - flag - size - tied - Sepal.Length - class - C)^2
I(y / w) ~ .
y ~ `a b` * Sepal.Length
y ~ class + C + C(factor(g), sum)
y ~ I(x^2)
y ~ I(k^12 / 1e12)
y ~ I(-x^2 + x) - 1
y ~ I(2^-z) + I(x^z^2 / 100) + I(x**2)
y ~ I(x - z - w) + I(x / w / k) + I(x - (z - w))
y ~ I(z %% 2) + I(x %/% 2) + I(w * k %% 4) + I(-k %% 3)
y ~ I(x > 4)
y ~ z + (x > 4)
y ~ x > 4
y ~ !flag
y ~ I(x > 4 & z < 0) + I(x < 3 | w >= 4 & flag)
y ~ I(!x > 4 & flag)
y ~ I(!g %in% c("a", "c")) + I(h != 'u')
y ~ I(g == "b"):x
y ~ I(g == ifelse(x > 4, "c", "b"))
y ~ I((g == "b") * x)
y ~ I(k %in% 5:8) + I(k == "10")
y ~ I(k %in% (2 * 2:3))
y ~ I(flag == TRUE) + I(flag + (x > 4))
y ~ factor(k)
y ~ as.factor(k) * x
y ~ factor(k, levels = c(10, 8, 6, 4))
y ~ factor(g, labels = c("low", "low", "high"))
y ~ factor(x > 4)
y ~ relevel(factor(g), ref = "b")
y ~ as.numeric(flag) + as.integer(w)
y ~ log(x) + log2(w) + log10(k) + log1p(tied)
y ~ I(log(x, 2) + z) + I(log(w, base = 10) + z)
y ~ sqrt(x) + exp(z) + abs(z)
y ~ sin(2 * pi * x / 12) + cos(2 * pi * x / 12) + atan(z)
y ~ round(x) + floor(w) + ceiling(z) + sign(z) + round(z, 1)
y ~ pmin(x, 5) + pmax(x - 3, 0, z)
y ~ ifelse(x > 4, z, 0)
y ~ ifelse(z > 0, log(abs(z)), w)
y ~ ifelse(x > 6, "high", ifelse(x > 3, "middle", "low"))
y ~ ifelse(g == "a", "other", g)
y ~ cut(x, c(0, 3, 5, Inf))
y ~ cut(k, breaks = c(4, 6, 10), include.lowest = TRUE)
y ~ cut(k, c(4, 6, 10), right = FALSE, include.lowest = T)
y ~ cut(x, seq(0, 15, by = 5), labels = FALSE)
y ~ cut(x, c(-Inf, 4, Inf), labels = c("low", "high")) * z
y ~ x + offset(log(w))
y ~ offset(z) + g + offset(w / 2)
y ~ cbind(x, z)
y ~ poly(x, 2) * g
y ~ poly(x, 2):poly(z, 2)
y ~ ns(x, 3):h
y ~ splines::ns(log(x), df = 2) + z
y ~ bs(tied, df = 6)
y ~ ns(tied, df = 4)
y ~ interaction(g, flag, sep = "_") + x
y ~ paste(h, k > 6) # a comment
y ~ as.character(k) + droplevels(size)
y ~ as.logical(tied) + logb(x, 2) + I(z / IQR(c(1, 4, 9)))
y ~ I(size >= "m") + I("l" > size):x
y ~ poly(x, z, degree = 2) + g
)", "\n")[[1]][-1])

# Here the columns themselves are compared.
exact <- paste("y ~", c(
  "poly(x, 1)", "poly(x, 3)", "poly(x, degree = 7)", "poly(x, deg = 2)", "poly(x, 3, raw = TRUE)",
  "poly(k + 2000, 2)", "scale(x)", "scale(x, scale = FALSE)", "scale(x, center = FALSE)",
  "scale(x, center = 2, scale = 3)", "scale(log(x))", "bs(x)", "bs(x, df = 6)", "bs(x, 4, degree = 2)",
  "bs(x, degree = 1, knots = c(3, 6))", "bs(x, df = 5, intercept = TRUE) - 1",
  "bs(x, knots = 3:5, Boundary.knots = c(0, 10))", "bs(x, df = 5, Boundary.knots = c(2, 8))",
  "ns(x)", "ns(x, 1)", "ns(x, 3)", "ns(x, df = 6)", "ns(x, knots = c(3, 6))",
  "ns(x, df = 4, intercept = TRUE) - 1", "ns(x, 3, Boundary.knots = c(2, 8))",
  "ns(x, knots = quantile(x, c(0.2, 0.7)))", "relevel(factor(k), 2)",
  "C(factor(g), contr.helmert)", "C(factor(k), contr.poly)",
  "poly(x, z, degree = 3)", "polym(x, z, w, degree = 2, raw = TRUE)", "poly(cbind(x, z), 2)",
  "poly(x, 3, raw = TRUE)[, 2:3]", "as.numeric(size)", "as.numeric(as.character(factor(k)))",
  "interaction(h, g)", "C(factor(g), contr.treatment(3, base = 2))", "C(factor(g), contr.sum(3))",
  "paste(g, h)", "paste0('k', k)", "as.numeric(factor(paste(g, h)))", "as.numeric(paste0(k, 0))",
  "paste(size, flag, sep = '-')", "as.numeric(factor(interaction(g, h)))",
  "C(factor(k), c(1, 2, 3, 4))", "C(factor(k), c(1, 2, 5, 9) - 2)", "0 + C(factor(k), 1:4)",
  "C(factor(k), contr.poly(4, scores = c(1, 2, 5, 9)))", "I(as.character(flag) == 'TRUE')",
  "I(paste(g, flag) == 'a TRUE')", "relevel(factor(flag), 'TRUE')",
  "relevel(factor(k, c(2, 10, 8, 6, 4)), 3)", "as.numeric(relevel(cut(x, c(-5, 0, 3, 6, 20)), 3))",
  "as.numeric(C(cut(x, c(-5, 0, 3, 6, 20)), sum))"
))

pool <- list()
store <- function(column) {
  column <- signif(unname(as.numeric(column)), 12)
  at <- Position(function(known) identical(known, column), pool)
  if (is.na(at)) pool[[at <- length(pool) + 1]] <<- column
  at - 1
}
case <- function(text) {
  frame <- model.frame(as.formula(text), train, drop.unused.levels = TRUE)
  layout <- terms(frame)
  later <- suppressWarnings(model.frame(layout, new, xlev = .getXlevels(layout, frame)))
  first <- model.matrix(layout, frame)
  both <- rbind(first, model.matrix(layout, later, contrasts.arg = attr(first, "contrasts")))
  offset <- c(model.offset(frame), model.offset(later))
  list(
    columns = I(unname(apply(both, 2, store))), offset = if (length(offset)) store(offset),
    degrees = I(attr(layout, "order"))
  )
}
cuts <- c(
  "cut(x, 3)", "cut(x * 1000, 4)", "cut(x, c(-Inf, 2.5, Inf))", "cut(x, c(0, 5, 10), right = FALSE)",
  "cut(x, quantile(x), include.lowest = TRUE)", "cut(x / 1000 + 1, 2)", "cut(x, 2, dig.lab = 5)"
)
result <- list(
  made_by = R.version.string, train = train, new = new,
  spans = sapply(spans, case, simplify = FALSE), exact = sapply(exact, case, simplify = FALSE),
  cuts = sapply(cuts, function(text) as.character(eval(str2lang(text), train)), simplify = FALSE)
)
result$pool <- pool
jsonlite::write_json(
  result, "model_matrices.json", dataframe = "columns", auto_unbox = TRUE, digits = NA, null = "null"
)
