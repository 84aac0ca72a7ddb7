"""The user's step: calling it on each row, and keeping what it made for later builds."""
