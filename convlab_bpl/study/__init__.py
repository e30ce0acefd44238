"""The human evaluation protocols of the BPL and SDPL papers, as a web application."""
