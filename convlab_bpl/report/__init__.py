"""Tables and figures from finished runs and human evaluation studies."""
