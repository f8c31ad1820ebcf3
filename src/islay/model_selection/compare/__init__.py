"""`compare`: which model suits a table (section 4.5)?

compare_models.py has the function, which takes these steps:

1. candidates.py gives each model the formula, the options and the grid that suit it and the table.
2. scheduling.py shares the time limit among them, and nested.py runs each one's nested cross-validation.
   screening.py finds the slow models that are far behind, and precompiling.py shares out the first run's compiling.
3. ranking.py orders them, and chooses the simplest that ties with the best by the rule in paired.py.
4. result.py presents the outcome, with the notes of leaks.py and table_notes.py, and the package report writes it out.
"""
