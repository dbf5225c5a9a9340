"""The data types and their files: recordings, results, baselines, corrections and markers."""
