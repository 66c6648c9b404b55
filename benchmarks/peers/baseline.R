# Rscript baseline.R cox|fine-gray FILE, or forest FILE TEST_FILE HORIZON SEEDS. Files have time, cause and covariates.
arguments <- commandArgs(trailingOnly = TRUE)
options(rf.cores = 1, mc.cores = 1)
suppressMessages(library(survival))
data <- read.csv(arguments[2])
report <- function(label, value) cat(sprintf("peer %s: %.10g\n", label, value))
timed <- function(work, repeats) report("fit", median(replicate(repeats, system.time(work())[["elapsed"]])))

if (arguments[1] == "cox") {
  timed(function() fit <<- coxph(Surv(time, cause) ~ ., data), 3)
  report("first", coef(fit)[1])
} else if (arguments[1] == "fine-gray") {
  x <- as.matrix(data[setdiff(names(data), c("time", "cause"))])
  timed(function() fit <<- cmprsk::crr(data$time, data$cause, x), 1)
  report("first", fit$coef[1])
} else {
  suppressMessages(library(randomForestSRC))
  test <- read.csv(arguments[3])
  # Forests are random, so both sides average over the same number of seeds. Out-of-bag scoring is turned off here.
  runs <- sapply(seq_len(as.integer(arguments[5])), function(seed) {
    set.seed(seed)
    seconds <- system.time(fit <- rfsrc(Surv(time, cause) ~ ., data, ntree = 500, nodesize = 15, perf.type = "none"))
    curves <- predict(fit, test, perf.type = "none")
    survival <- curves$survival[, findInterval(as.numeric(arguments[4]), curves$time.interest)]
    c(seconds[["elapsed"]], concordance(Surv(test$time, test$cause) ~ survival)$concordance)
  })
  report("fit", median(runs[1, ]))
  report("c_index", mean(runs[2, ]))
}
