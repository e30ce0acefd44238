"""Natural language understanding (NLU): English to dialogue acts."""
