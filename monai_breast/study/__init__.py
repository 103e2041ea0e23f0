"""The study runner, which repeats a one-fold config over arms and folds."""
