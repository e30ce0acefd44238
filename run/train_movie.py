"""Train a policy on the movie task. Takes the options of `convlab-bpl train`."""

import sys

from convlab_bpl.cli import main

if __name__ == "__main__":
    main(["train", "--task", "movie", *sys.argv[1:]])
