"""K nearest neighbours (ISL sections 2.2 and 3.5), with exact neighbours and ties that the order of rows cannot settle.

`estimators` has the public classes, and `fitted` the record that they save. A prediction finds each query's neighbours
(`search`, by `kd_tree`, `brute_force` or `sparse_search`) and then counts their votes (`voting`). `leave_one_out`
chooses k.
"""
