"""Taking one trial's model out of a sweep, and labelling new EEG with it."""
