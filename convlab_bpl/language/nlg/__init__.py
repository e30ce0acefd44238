"""Natural language generation (NLG) from canonical acts, in English, for any task."""
