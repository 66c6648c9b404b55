# Writes the simulated data and R's results that test_counting_process.py reads. Run it in this folder.
suppressMessages(library(survival))
set.seed(2)
n <- 400
people <- data.frame(id = 1:n, age = round(runif(n, 50, 70), 1), x = round(rnorm(n), 2), sex = sample(c("f", "m"), n, TRUE),
                     centre = sample(c("A", "B", "C"), n, TRUE))
rate <- with(people, 0.08 * exp(0.05 * (age - 60) + 0.6 * x + 0.4 * (sex == "m") + 0.5 * (centre == "B")))
times <- cbind(runif(n, 3, 12), rexp(n, rate), rexp(n, 0.05 * exp(0.5 * (people$sex == "m"))))
people$end <- round(apply(times, 1, min) + 0.1, 1)
people$status <- apply(times, 1, which.min) - 1
visits <- merge(people[c("id", "x", "end")], data.frame(time = 0:8))
visits$pro <- round(exp(visits$x / 2 + rnorm(nrow(visits), 0, 0.5)), 2)
visits <- visits[visits$time <= visits$end & (visits$time > 0 | visits$id %% 20 > 0), c("id", "time", "pro")]
write.csv(people, "people.csv", row.names = FALSE, quote = FALSE)
write.csv(visits, "visits.csv", row.names = FALSE, quote = FALSE)

results <- NULL
keep <- function(case, what, values) results <<- rbind(results, data.frame(case, what, value = unname(values)))
coefficients <- function(case, fit) { keep(case, "estimate", coef(fit)); keep(case, "se", sqrt(diag(vcov(fit)))) }
hazard <- function(fit, person, at) { curve <- survfit(fit, person); c(0, curve$cumhaz)[findInterval(at + 1e-8, curve$time) + 1] }

# Age as the time scale, strata and a covariate that changes; the risk within 3 years of year 2.
long <- tmerge(people[1:5], people, id = id, dead = event(end, status > 0))
long <- tmerge(long, visits, id = id, pro = tdc(time, pro))
fit <- coxph(Surv(age + tstart, age + tstop, dead) ~ sex + log(pro) + strata(centre), long)
coefficients("cox", fit)
asked <- merge(people[people$end > 2 & people$id <= 40, ], visits[visits$time == 2, ])
keep("cox", "risk", sapply(seq_len(nrow(asked)), function(i) 1 - exp(-diff(hazard(fit, asked[i, ], asked$age[i] + c(2, 5))))))

coefficients("causes", coxph(Surv(end, status == 1) ~ x + age + strata(centre, sex), people))
coefficients("causes", coxph(Surv(end, status == 2) ~ sex, people))

people$state <- factor(people$status)
people$exit <- round(people$age + people$end, 1)
weighted <- finegray(Surv(age, exit, state) ~ ., people, id = id, etype = "1")
coefficients("fine-gray origin", coxph(Surv(fgstart, fgstop, fgstatus) ~ x + sex, weighted, weights = fgwt, cluster = id, ties = "breslow"))
weighted <- finegray(Surv(end, state) ~ id + x + sex + centre + strata(centre), people, etype = "1")
coefficients("fine-gray strata", coxph(Surv(fgstart, fgstop, fgstatus) ~ x + sex + strata(centre), weighted, weights = fgwt, cluster = id, ties = "breslow"))
weighted <- finegray(Surv(ceiling(end), state) ~ id + x + sex, people, etype = "1")
coefficients("fine-gray whole years", coxph(Surv(fgstart, fgstop, fgstatus) ~ x + sex, weighted, weights = fgwt, cluster = id))

curves <- summary(survfit(Surv(age, exit, state) ~ 1, people, id = id, start.time = 55), times = c(60, 65, 75))
keep("incidence", "estimate", curves$pstate[, 2])
write.csv(results, "results.csv", row.names = FALSE, quote = FALSE)
