"""The work that DoFns do: supervised processes, decoding, reuse and writing a shard."""
