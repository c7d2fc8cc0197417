"""A run's journal, the position that it folds into, and the rules that decide what comes next."""
