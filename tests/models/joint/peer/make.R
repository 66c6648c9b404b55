# Writes the simulated data and JMbayes2's results that test_hazards.py reads. Run it in this folder.
suppressMessages(library(JMbayes2))
set.seed(3)
n <- 500
people <- data.frame(id = 1:n, age = round(runif(n, 50, 70), 2), sex = sample(c("f", "m"), n, TRUE))
level <- rnorm(n, 0, 0.8); slope <- rnorm(n, 0.1, 0.15); starts <- ifelse(runif(n) < 0.5, sample(1:4, n, TRUE), Inf)
course <- function(i, t, drug) level[i] + slope[i] * t - 0.7 * drug
grid <- seq(0.005, 8, 0.01)
onset <- sapply(1:n, function(i) {
  male <- people$sex[i] == "m"; drug <- grid > starts[i]
  rate <- 0.08 * exp(0.07 * (people$age[i] + grid - 60) + 0.3 * male + 0.4 * drug + (0.6 + 0.4 * male) * course(i, grid, drug))
  c(grid, Inf)[sum(cumsum(rate) * 0.01 < rexp(1)) + 1]
})
lost <- runif(n, 3, 8)
people$end <- round(pmin(onset, lost), 3); people$status <- as.integer(onset < lost)
visits <- merge(people, data.frame(time = 0:7))
visits <- visits[visits$time < visits$end, ]; visits <- visits[order(visits$id, visits$time), ]
visits$drug <- as.integer(visits$time >= starts[visits$id])
visits$y <- round(course(visits$id, visits$time, visits$drug) + rnorm(nrow(visits), 0, 0.3), 2)
write.csv(people, "people.csv", row.names = FALSE, quote = FALSE)
write.csv(visits[c("id", "time", "drug", "y")], "visits.csv", row.names = FALSE, quote = FALSE)

# JMbayes2 has one time variable, so the marker's time since entry is written as the age reached less that at entry.
visits$reached <- visits$age + visits$time
long <- tmerge(people[1:3], people, id = id, dead = event(end, status))
changes <- visits[!duplicated(visits[c("id", "drug")]), ]
long <- tmerge(long, changes, id = id, drug = tdc(time, drug))
estimates <- function(case, cox, mixed, time_var) {
  fit <- jm(cox, mixed, time_var = time_var, functional_forms = ~ value(y) * sex - sex, n_chains = 1, n_iter = 7000, n_burnin = 1000)
  table <- with(summary(fit), rbind(Survival[1:2], Outcome1[1:2]))
  data.frame(case, term = rownames(table), estimate = table$Mean, se = table$StDev)
}
# Where a person's first time is not zero, JMbayes2 0.6-5 reads a changing covariate from his next row.
# So the drug is compared on the scale of time since entry.
write.csv(row.names = FALSE, file = "results.csv", rbind(
  estimates("age", coxph(Surv(age, age + end, status) ~ sex, people), lme(y ~ I(reached - age), visits, ~ I(reached - age) | id), "reached"),
  estimates("entry", coxph(Surv(tstart, tstop, dead) ~ sex + drug, long), lme(y ~ time + drug, visits, ~ time | id), "time")
))
