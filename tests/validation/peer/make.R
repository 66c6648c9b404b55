# Writes the simulated data and R's results that test_against_r.py reads. Run it in this folder.
suppressMessages({library(survival); library(prodlim); library(riskRegression); library(pROC)})
set.seed(1)
n <- 300; x <- rnorm(n); z <- rnorm(n)
times <- cbind(runif(n, 1, 12), rexp(n, 0.15 * exp(0.8 * x + 0.5 * z)), rexp(n, 0.05))
d <- data.frame(time = ceiling(4 * apply(times, 1, min)) / 4, status = apply(times, 1, which.min) - 1,
                a = round(plogis(x + z / 2), 2), b = round(plogis(x), 2))
write.csv(d, "data.csv", row.names = FALSE)

score <- Score(list(a = d$a, b = d$b), Hist(time, status) ~ 1, d, times = 5, cause = 1, null.model = FALSE)
first <- concordance(Surv(time, status == 1) ~ a, d, reverse = TRUE)
case <- d$status == 1
curves <- lapply(d[c("a", "b")], function(risk) roc(case, risk, quiet = TRUE))
test <- roc.test(curves$a, curves$b)
incidence <- summary(survfit(Surv(time, factor(status)) ~ 1, d), times = 5)
slope <- coef(summary(glm(case ~ qlogis(a), binomial, d)))
row <- function(name, estimate, se) data.frame(name, estimate, se)
write.csv(row.names = FALSE, file = "results.csv", rbind(
  row("auc", score$AUC$score$AUC[1], score$AUC$score$se[1]),
  row("brier", score$Brier$score$Brier[1], score$Brier$score$se[1]),
  row("auc difference", -score$AUC$contrasts$delta.AUC, score$AUC$contrasts$se),
  row("brier difference", -score$Brier$contrasts$delta.Brier, score$Brier$contrasts$se),
  row("c_index", first$concordance, sqrt(first$var)),
  row("incidence", incidence$pstate[2], incidence$std.err[2]),
  row("DeLong auc", curves$a$auc[1], sqrt(var(curves$a))),
  row("DeLong difference", -diff(test$estimate), -diff(test$estimate) / test$statistic),
  row("slope", slope[2, 1], slope[2, 2])))
