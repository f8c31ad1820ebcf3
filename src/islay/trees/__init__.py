"""Trees, bagging, random forests and boosting (chapter 8)."""
