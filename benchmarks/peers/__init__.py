"""The same job done with other tools. Each module runs in an environment of its own."""
