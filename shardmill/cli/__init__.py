"""The `shardmill` command. Nothing heavy is imported until a subcommand runs."""
