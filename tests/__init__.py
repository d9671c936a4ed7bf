"""A package, so that folders such as torch/ and cuda/ hide no library of that name."""
