"""What stages read from outside the folder: the model, the corpora and the judge."""
