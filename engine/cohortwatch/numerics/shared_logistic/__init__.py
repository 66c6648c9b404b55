"""A logistic outcome linked to the random effects of a linear mixed model.

The markers follow `numerics.mixed` with independent errors, b = Lu and u ~ N(0, I). The outcome has

    logit P(event) = w′γ + Σ α_j b_j / sd_j,

so each association α is per standard deviation of its random effect. Given the markers that predictor is a normal
scalar, and the joint likelihood is the mixed model's times a one-dimensional integral.

`parameters` lays the parameters out, `likelihood` evaluates the model, `priors` holds the priors, and `estimating`
finds maxima and their uncertainty.
"""
