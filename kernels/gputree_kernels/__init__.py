"""The compiled half of gputree: arrays in, arrays out."""
