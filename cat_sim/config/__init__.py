"""Reading a scenario: its YAML, its keys and its sweep."""
