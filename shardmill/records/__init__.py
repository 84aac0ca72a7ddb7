"""What a record holds, and its bytes."""
