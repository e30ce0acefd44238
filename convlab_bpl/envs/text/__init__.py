"""The text channel: simulated users write sentences, and an NLU reads them."""
