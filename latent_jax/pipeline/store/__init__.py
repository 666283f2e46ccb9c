"""What a run keeps on disk: each stage's results, the folder around them, and its history."""
