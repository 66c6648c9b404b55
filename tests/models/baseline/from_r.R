# Makes from_r.json. Run from the top of the repository: Rscript tests/models/baseline/from_r.R
library(survival)
rotterdam <- read.csv("data/breast/rotterdam.csv")
rotterdam$size <- factor(rotterdam$size, c("20-50", "<=20", ">50"))
mgus <- read.csv("tests/reference/data/mgus2.csv")
mgus$cause <- match(mgus$status, c("alive", "progression", "death")) - 1

cox <- coxph(Surv(days, relapse) ~ age + size + grade3 + log(nodes) + log1p(pgr) + hormon, rotterdam)
curve <- summary(survfit(cox, rotterdam[1, ], conf.type = "log-log"), times = 1826)
wide <- coxph(Surv(days, relapse) ~ age * hormon + size * grade3 + log(nodes) * hormon + pgr, rotterdam)

causes <- riskRegression::CSC(prodlim::Hist(months, cause) ~ age + male + mspike, mgus)
incidence <- predict(causes, mgus[1:5, ], times = 120, cause = 1, product.limit = TRUE, se = TRUE)
crr <- function(code) cmprsk::crr(mgus$months, mgus$cause, mgus[c("age", "male", "mspike")], failcode = code, gtol = 1e-10)
classes <- MASS::lda(cause ~ age + male + mspike, mgus)

jsonlite::write_json(list(
  cox = list(id = rotterdam$id[1], log_likelihood = cox$loglik[2], risk = 1 - c(curve$surv, curve$upper, curve$lower),
             zph = unname(cox.zph(cox)$table[, "chisq"]), aic = AIC(step(wide, trace = 0))),
  competing = list(id = mgus$id[1:5], risk = c(incidence$absRisk), se = c(incidence$absRisk.se)),
  fine_gray = lapply(1:2, function(code) with(crr(code), list(estimate = unname(coef), se = sqrt(diag(var))))),
  lda = unname(predict(classes, mgus[1:5, ])$posterior[, -1])
), "tests/models/baseline/from_r.json", digits = 10, auto_unbox = TRUE, pretty = TRUE)
