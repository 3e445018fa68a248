# Cross-validates mgcv for spline_tables.py. Usage: Rscript spline_tables.R FOLDER TERMS FAMILY
suppressMessages(library(mgcv))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(file.path(arguments[1], "rows.csv"), stringsAsFactors = TRUE)
# Counts get the quasi-likelihood, which is mgcv's answer to rates and to overdispersion.
family <- switch(arguments[3], gaussian = gaussian(), poisson = quasipoisson(),
                 gamma = Gamma("log"), binomial = binomial())
predictions <- numeric(nrow(rows))
for (k in unique(rows$fold)) {
  fit <- gam(as.formula(paste("y ~", arguments[2])), family, rows[rows$fold != k, ],
             weights = w, method = "REML")
  predictions[rows$fold == k] <- predict(fit, rows[rows$fold == k, ], type = "response")
}
writeBin(predictions, file.path(arguments[1], "result"))
