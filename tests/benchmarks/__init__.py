"""Each case beside a plain baseline, each side in its own process. Run with `make bench`."""
