# Rscript hazards.R CASE FOLDER, which has people.csv and visits.csv. Each is timed from those tables in memory to a fit.
arguments <- commandArgs(trailingOnly = TRUE)
case <- arguments[1]
suppressMessages(library(survival))
if (case %in% c("joint", "ordinal", "count")) suppressMessages(library(JMbayes2))
if (case == "intervals") suppressMessages(library(flexsurv))
if (case == "steps") suppressMessages(library(icenReg))
if (case == "imputation") suppressMessages(library(mice))
people <- read.csv(file.path(arguments[2], "people.csv"), stringsAsFactors = TRUE, na.strings = "")
visits <- read.csv(file.path(arguments[2], "visits.csv"))
people$status <- as.integer(people$cause != "none")
people <- people[order(people$id), ]
visits <- visits[order(visits$id, visits$time), ]
seen <- transform(subset(people, status == 1 | left > 0), from = ifelse(left > 0, left, NA), to = ifelse(status == 1, right, NA))
# One chain, where JMbayes2's default is three.
joint <- function(cox, mixed, time) jm(cox, mixed, time_var = time, n_chains = 1)

work <- switch(case,
  counting = function() {
    long <- tmerge(people[c("id", "x", "age", "centre")], people, id = id, dead = event(end, status))
    long <- tmerge(long, visits, id = id, y = tdc(time, value))
    coxph(Surv(age + tstart, age + tstop, dead) ~ x + y + strata(centre), long)
  },
  `fine-gray` = function() for (event in c("relapse", "death")) {
    people$state <- relevel(people$cause, "none")
    weighted <- finegray(Surv(age, age + end, state) ~ id + x, people, id = id, etype = event)
    coxph(Surv(fgstart, fgstop, fgstatus) ~ x, weighted, weights = fgwt, cluster = id)
  },
  imputation = function() {
    people$hazard <- nelsonaalen(people, end, status)
    imputed <- mice(people[c("x", "z", "group", "status", "hazard")], m = 10, method = "pmm", printFlag = FALSE)
    pool(with(imputed, coxph(Surv(people$end, status) ~ x + z + group)))
  },
  intervals = function() flexsurvspline(Surv(from, to, type = "interval2") ~ x + z + group, data = seen, knots = log(c(3, 6)), bknots = log(c(1, 14)), inits = c(-3, 1, 0, 0)),
  # With no standard errors, for which icenReg needs a bootstrap.
  steps = function() ic_sp(cbind(left, ifelse(status == 1, right, Inf)) ~ x + z + group, seen),
  weibull = function() survreg(Surv(from, to, type = "interval2") ~ x + z + group, seen),
  joint = function() {
    long <- transform(merge(visits, people[c("id", "age")]), reached = age + time)
    joint(coxph(Surv(age, age + end, status) ~ x, people), lme(sqrt(value) ~ I(reached - age), long, ~ I(reached - age) | id, control = lmeControl(opt = "optim")), "reached")
  },
  count = function() {
    mixed <- mixed_model(value ~ time, random = ~ time | id, data = visits, family = GLMMadaptive::negative.binomial())
    joint(coxph(Surv(end, status) ~ x, people), mixed, "time")
  },
  # JMbayes2 takes an ordinal marker as a continuation-ratio model.
  ordinal = function() {
    setup <- cr_setup(factor(visits$value))
    long <- transform(visits[setup$subs, ], reached = setup$y, level = setup$cohort)
    joint(coxph(Surv(end, status) ~ x, people), mixed_model(reached ~ level + time, random = ~ time | id, data = long, family = binomial()), "time")
  }
)
repeats <- switch(case, weibull = 15, counting = , steps = 3, 1)
cat(sprintf("peer fit: %.10g\n", median(replicate(repeats, system.time(work())[["elapsed"]]))))
