"""Chapter 9: maximal margin and support vector classifiers, and support vector machines."""
