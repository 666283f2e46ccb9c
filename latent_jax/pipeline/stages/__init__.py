"""One module a stage, with its settings, inputs, function and published files."""
