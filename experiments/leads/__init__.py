"""The parts of `score_leads.py`: other ways to measure soundness, tried on the proving ground."""
