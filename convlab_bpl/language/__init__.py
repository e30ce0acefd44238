"""Translation between English and dialogue acts."""
