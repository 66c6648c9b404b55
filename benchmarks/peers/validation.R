# Times riskRegression's AUC and Brier score on a file of time, cause and risk. Arguments: file, horizon.
suppressMessages({library(survival); library(prodlim); library(riskRegression)})
data.table::setDTthreads(1)
arguments <- commandArgs(TRUE)
d <- read.csv(arguments[1])
score <- function() Score(list(model = d$risk), Hist(time, cause) ~ 1, d, times = as.numeric(arguments[2]), cause = 1, null.model = FALSE)
result <- score()
cat(sprintf("peer seconds, Score: %.4f\n", median(replicate(3, system.time(score())[["elapsed"]]))))
cat(sprintf("peer auc: %.10f\npeer brier: %.10f\n", result$AUC$score$AUC, result$Brier$score$Brier))
