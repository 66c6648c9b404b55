"""The sequential classifier: a mixed model of the markers with a mean for each class, turned round by Bayes' rule."""
