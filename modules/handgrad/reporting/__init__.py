"""Results as people read them: the terminal, figures, TensorBoard and summary.json."""
