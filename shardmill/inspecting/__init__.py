"""Looking at records without TensorFlow: `open`, `inspect`, export, and other people's files."""
