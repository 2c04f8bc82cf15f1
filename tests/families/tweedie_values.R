# Writes tweedie_values.csv: log densities from mgcv. Usage: Rscript tweedie_values.R
cases <- expand.grid(y = c(0, 0.01, 0.7, 3, 250), mu = c(0.4, 30), dispersion = c(0.05, 1, 20),
                     power = c(1.05, 1.1, 1.3, 1.5, 1.7, 1.9, 1.95))
cases$log_density <- mapply(function(y, mu, phi, p) mgcv::ldTweedie(y, mu, p = p, phi = phi)[, 1],
                            cases$y, cases$mu, cases$dispersion, cases$power)
write.csv(cases, "tweedie_values.csv", row.names = FALSE)
