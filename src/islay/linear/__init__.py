"""Sections 3.2, 4.3, 7.2 and 7.4: linear and logistic regression, with the inference that R gives."""
