"""From a built-in set or a learner's table to tensors that a model can train on."""
