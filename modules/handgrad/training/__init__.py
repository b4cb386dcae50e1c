"""The descent that Lightning's Trainer drives, with sweeps, folds and checkpoints."""
