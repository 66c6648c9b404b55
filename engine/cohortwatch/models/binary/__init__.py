"""The updated risk of a yes/no outcome: a logistic model on the random effects of a mixed model of the markers."""
